package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
)

const (
	// watchPeriod is how often a stream asks whether it is on the right server.
	watchPeriod   = 2 * time.Second
	stragglerWait = 2 * time.Second
)

var errRivals = errors.New("set read_only on the one that is not the primary, or take it out of the source's addresses")

// candidate is one of a source's servers that answered.
type candidate struct {
	*mysql.Server
	primary  bool
	executed *binlog.GTIDSet
}

// choose returns the primary, or failing that the replica that suits a stream
// which stands at last. That may be nil.
func choose(ctx context.Context, cfg mysql.Config, last *tidemarkv1.LogPosition) (*mysql.Server, error) {
	if len(cfg.Addresses) < 2 {
		return dial(ctx, cfg)
	}
	candidates, failures := make([]*candidate, len(cfg.Addresses)), make([]error, len(cfg.Addresses))
	// Once one has answered, a host that is down must not keep the rest waiting.
	late, giveUp := context.WithCancel(context.Background())
	defer giveUp()
	var wait sync.WaitGroup
	for i, address := range cfg.Addresses {
		one := cfg
		one.Address = address
		wait.Go(func() {
			own, cut := context.WithCancel(ctx)
			keep := context.AfterFunc(late, cut)
			c, err := examine(own, one)
			if !keep() && err == nil {
				c.Close()
			} else if candidates[i], failures[i] = c, err; err == nil {
				time.AfterFunc(stragglerWait, giveUp)
			}
		})
	}
	wait.Wait()
	if candidates = slices.DeleteFunc(candidates, func(c *candidate) bool { return c == nil }); len(candidates) == 0 {
		return nil, errors.Join(failures...)
	}
	best, err := rank(candidates, last)
	for _, c := range candidates {
		if c != best {
			c.Close()
		}
	}
	if err != nil {
		return nil, err
	}
	return best.Server, nil
}

func examine(ctx context.Context, cfg mysql.Config) (*candidate, error) {
	server, err := dial(ctx, cfg)
	if err != nil {
		return nil, err
	}
	c := &candidate{Server: server}
	if c.executed, err = executedOn(server); err == nil {
		c.primary, err = server.IsPrimary()
	}
	if err != nil {
		server.Close()
		return nil, err
	}
	return c, nil
}

func executedOn(server *mysql.Server) (*binlog.GTIDSet, error) {
	text, err := server.Executed()
	if err != nil {
		return nil, err
	}
	return binlog.ParseGTIDSet(text)
}

func rank(candidates []*candidate, last *tidemarkv1.LogPosition) (*candidate, error) {
	merit := func(c *candidate) (points int) {
		_, lacking, err := compare(last, c.executed) // the stream will report a failure
		for _, good := range []bool{c.primary, err == nil && lacking.Empty(), c.ID() == last.GetServerUuid()} {
			if points *= 2; good {
				points++
			}
		}
		return points
	}
	slices.SortStableFunc(candidates, func(a, b *candidate) int { return cmp.Compare(merit(b), merit(a)) })
	// An old primary that comes back is writable too, and has less than the new one.
	best := candidates[0]
	for _, rival := range candidates[1:] {
		switch {
		case !rival.primary || rival.ID() == best.ID() || best.executed.Contains(rival.executed):
		case rival.executed.Contains(best.executed):
			best = rival
		default:
			return nil, fmt.Errorf("%s and %s both take writes, and each has transactions that the other lacks: %w", best.Address, rival.Address, errRivals)
		}
	}
	return best, nil
}

// watch fails once the stream should be on another server. Without it, an open
// connection would stay with a former primary, and take its silence for idleness.
func (s *Source) watch(ctx context.Context) error {
	for {
		if err := run.Sleep(ctx, watchPeriod); err != nil {
			return err
		}
		if err := s.checkChoice(ctx); err != nil {
			return err
		}
	}
}

func (s *Source) checkChoice(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	best, err := choose(ctx, s.cfg.MySQL, &tidemarkv1.LogPosition{ServerUuid: s.server.ID()})
	if errors.Is(err, errRivals) {
		return err
	} else if err != nil {
		return nil // the stream's own connections will tell
	}
	defer best.Close()
	moved := best.ID() != s.server.ID()
	if moved && len(s.cfg.MySQL.Addresses) > 1 {
		moved, _ = best.IsPrimary() // in doubt, stay
	}
	if moved {
		return fmt.Errorf("the source has moved from the server %s to the server %s at %s", s.server.ID(), best.ID(), best.Address)
	}
	return nil
}
