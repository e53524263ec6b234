// Package ingest turns a source's binary log into batches of numbered changes,
// each with the checkpoint from which the stream can carry on.
package ingest

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
)

// Start says where a stream with no checkpoint begins.
type Start string

// The places at which a stream can begin.
const (
	Earliest Start = "earliest"
	Latest   Start = "latest"
)

// Config describes a source.
type Config struct {
	Name             string
	MySQL            mysql.Config
	Include, Exclude []string
	Start            Start
	// AbandonEpoch gives up a stream that cannot carry on, if it has this epoch.
	// A new one begins at the end of the log, with a gap notice.
	AbandonEpoch uint64
}

// Source is a server that has passed its checks.
type Source struct {
	// Findings are the checks' results, and Tables the tables now selected.
	Findings run.Findings
	Tables   []change.Name
	// OnClockLead is told when the server's clock is too far ahead to follow.
	OnClockLead func(time.Duration)

	cfg    Config
	filter change.Filter
	server *mysql.Server
}

// Open connects to a source and checks it. The connection is cut when ctx ends.
func Open(ctx context.Context, cfg Config) (*Source, error) {
	conn, err := mysql.Connect(ctx, cfg.MySQL)
	if err != nil {
		return nil, err
	}
	s := &Source{cfg: cfg, OnClockLead: func(time.Duration) {}}
	if s.server, err = mysql.Describe(conn); err == nil {
		s.filter, err = change.ParseFilter(cfg.Include, cfg.Exclude, s.server.FoldsCase())
	}
	if err == nil {
		s.Findings, s.Tables, err = s.server.Check(s.filter)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return s, nil
}

// Close ends the connection.
func (s *Source) Close() { s.server.Close() }

// Version returns the server's version.
func (s *Source) Version() string { return s.server.Version() }

// Selection describes what the source captures.
func (s *Source) Selection() *tidemarkv1.Selection {
	selection := &tidemarkv1.Selection{Include: s.cfg.Include, Exclude: s.cfg.Exclude, FoldCase: s.server.FoldsCase()}
	for _, name := range s.Tables {
		selection.Tables = append(selection.Tables, &tidemarkv1.TableName{Database: name.Database, Table: name.Table})
	}
	return selection
}

// Stream sends batches from the checkpoint on, or from the configured start if
// that is nil. It returns only with an error, which is ctx's if that ended.
func (s *Source) Stream(ctx context.Context, from *tidemarkv1.Checkpoint, sink Sink) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		conn, err := s.connect(ctx)
		if err != nil {
			return err
		}
		defer conn.Close()
		probes := make(chan probe, 1)
		seq := s.newSequencer(ctx, sink, probes)
		if err := s.position(seq, conn, from); err != nil {
			return err
		}
		reached := seq.done.place.Position
		group.Go(func() error { return sendProbes(ctx, s.server, reached, probes) })
		return seq.run()
	})
	return group.Wait()
}

// CheckResume fails unless the stream could carry on from a checkpoint.
func (s *Source) CheckResume(ctx context.Context, from *tidemarkv1.Checkpoint) error {
	conn, err := s.connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	return s.resume(s.newSequencer(ctx, nil, nil), conn, from)
}

// connect opens another connection, to the same server as the first.
func (s *Source) connect(ctx context.Context) (*mysql.Conn, error) {
	conn, err := mysql.Connect(ctx, s.cfg.MySQL)
	if err != nil {
		return nil, err
	}
	other, err := mysql.Describe(conn)
	if err == nil && other.ID() != s.server.ID() {
		err = fmt.Errorf("%s leads to more than one server (%s and %s): name a single one", conn.Address, s.server.ID(), other.ID())
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func (s *Source) newSequencer(ctx context.Context, sink Sink, probes <-chan probe) *sequencer {
	keys := &foreignKeys{read: func() ([]mysql.ForeignKey, error) {
		conn, err := s.connect(ctx)
		if err != nil {
			return nil, err
		}
		defer conn.Close()
		return conn.CascadingKeys()
	}}
	return &sequencer{
		cfg: s.cfg, serverUUID: s.server.ID(), lowerNames: s.server.LowersNames(), sink: sink, probes: probes, fullCost: BatchCost,
		gtids: binlog.NewGTIDSet(), clock: clock{alarm: s.OnClockLead},
		filter: s.filter, tables: tables{filter: s.filter, keys: keys}, prepared: map[string]struct{}{},
	}
}
