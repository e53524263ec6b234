package loader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/control"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka"
	"github.com/tidemark-cdc/tidemark/services/internal/store/mirror"
)

const (
	// readAhead bounds the entries held while the loaders are behind.
	readAhead       = 5000
	discoveryPeriod = time.Second
	// stuckTime is how long an entry waits for the loaders before Kafka is asked
	// whether it still has the records.
	stuckTime = 10 * time.Second
	kafkaTime = 10 * time.Second
)

// ledgers hands each source's entries to a keeper, once the loaders have passed their changes.
type ledgers struct {
	cfg        kafka.Config
	admin      *kadm.Client
	keeper     *mirror.Keeper
	requests   *control.Reader
	log        *zap.Logger
	bySource   map[string]*ledger
	discovered time.Time
}

type ledger struct {
	client  *kgo.Client
	pending []mirror.Entry
	moved   time.Time
}

func newLedgers(cfg kafka.Config, client *kgo.Client, keeper *mirror.Keeper, log *zap.Logger) *ledgers {
	return &ledgers{cfg: cfg, admin: kadm.NewClient(client), keeper: keeper, requests: control.NewReader(cfg, client, log), log: log, bySource: map[string]*ledger{}}
}

func (all *ledgers) close() {
	for _, l := range all.bySource {
		l.client.Close()
	}
}

// read does not wait for entries, and reports whether more are likely to be there.
func (all *ledgers) read(ctx context.Context) (more bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, kafkaTime)
	defer cancel()
	if err := all.discover(ctx); err != nil {
		return false, err
	}
	var committed kadm.OffsetResponses
	var loading bool
	for source, l := range all.bySource {
		err = errors.Join(err, l.fill())
		if committed == nil && slices.ContainsFunc(l.pending, func(e mirror.Entry) bool { return len(e.GetPartitions()) > 0 }) {
			var fetchErr error
			if committed, fetchErr = all.admin.FetchOffsets(ctx, all.cfg.Namespace.LoaderGroup()); fetchErr != nil && !errors.Is(fetchErr, kerr.GroupIDNotFound) {
				return false, fmt.Errorf("read the loaders' offsets: %w", fetchErr)
			}
		}
		due := all.due(ctx, l, committed)
		all.keeper.Plan(source, l.pending[:due]...)
		if l.pending, more = l.pending[due:], more || due >= readAhead/2; due > 0 || len(l.pending) == 0 {
			l.moved = time.Now()
		}
		loading = loading || len(l.pending) > 0
	}
	all.keeper.SetLoading(loading)
	return more, err
}

// due counts the first entries whose records the loaders have passed, or never can.
func (all *ledgers) due(ctx context.Context, l *ledger, committed kadm.OffsetResponses) int {
	awaited := func(r *tidemarkv1.PartitionRange) bool {
		at, found := committed.Lookup(r.GetTopic(), r.GetPartition())
		return !found || at.Err != nil || at.At <= r.GetLastOffset()
	}
	if time.Since(l.moved) > stuckTime && len(l.pending) > 0 {
		l.moved = time.Now()
		if ends, err := all.admin.ListEndOffsets(ctx, topicsOf(l.pending)...); err == nil {
			notLoaded := awaited
			awaited = func(r *tidemarkv1.PartitionRange) bool { return notLoaded(r) && !isGone(ends, r) }
		}
	}
	for i, e := range l.pending {
		if slices.ContainsFunc(e.GetPartitions(), awaited) {
			return i
		}
	}
	return len(l.pending)
}

func topicsOf(entries []mirror.Entry) (topics []string) {
	for _, e := range entries {
		for _, r := range e.GetPartitions() {
			if !slices.Contains(topics, r.GetTopic()) {
				topics = append(topics, r.GetTopic())
			}
		}
	}
	return topics
}

func isGone(ends kadm.ListedOffsets, r *tidemarkv1.PartitionRange) bool {
	end, found := ends.Lookup(r.GetTopic(), r.GetPartition())
	if !found {
		end, found = ends.Lookup(r.GetTopic(), -1)
		return !found || errors.Is(end.Err, kerr.UnknownTopicOrPartition)
	}
	return end.Err == nil && end.Offset <= r.GetLastOffset()
}

func (all *ledgers) discover(ctx context.Context) error {
	if time.Since(all.discovered) < discoveryPeriod {
		return nil
	}
	topics, err := all.admin.ListTopics(ctx)
	if err != nil {
		return fmt.Errorf("list the ledgers: %w", err)
	}
	for name := range topics {
		source, isLedger := strings.CutPrefix(name, all.cfg.Namespace.Ledger(""))
		if !isLedger || all.bySource[source] != nil {
			continue
		}
		// Should entries have expired, the client skips ahead, and the gsns show it.
		client, err := kgo.NewClient(append(all.cfg.Options(all.log),
			kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{name: {0: kgo.NewOffset().At(all.keeper.Follow(source))}}),
			kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
			kgo.FetchMinBytes(64<<10), kgo.FetchMaxWait(mirrorPeriod), kgo.MetadataMaxAge(2*time.Second))...)
		if err != nil {
			return err
		}
		all.bySource[source] = &ledger{client: client, moved: time.Now()}
	}
	all.discovered = time.Now()
	return all.noteRetirements(ctx)
}

// noteRetirements supplies the last entry of a retired source whose ledger no longer has it.
func (all *ledgers) noteRetirements(ctx context.Context) error {
	if err := all.requests.Refresh(ctx); err != nil {
		return err
	}
	for _, source := range all.keeper.Unretired() {
		requests, name := all.requests.Of(source), all.cfg.Namespace.Ledger(source)
		if requests.State() != control.Retired {
			continue
		}
		starts, err := all.admin.ListStartOffsets(ctx, name)
		start, found := starts.Lookup(name, 0)
		if err = cmp.Or(err, start.Err); err != nil {
			return fmt.Errorf("list the offsets of %s: %w", name, err)
		}
		if end := requests.Retirement; !found && all.bySource[source] == nil || start.Offset > end.GetLedgerOffset() {
			all.keeper.Plan(source, mirror.Entry{LedgerEntry: end.GetLastEntry(), Offset: end.GetLedgerOffset()})
		}
	}
	return nil
}

// fill adds what has arrived. An entry that cannot be read leaves a hole, which the keeper sees.
func (l *ledger) fill() error {
	if len(l.pending) >= readAhead {
		return nil
	}
	fetches := l.client.PollRecords(nil, readAhead) //nolint:staticcheck // a nil context asks not to wait
	failure := fetches.Err()
	for record := range fetches.RecordsAll() {
		e := new(tidemarkv1.LedgerEntry)
		if err := topic.ReadMessage(record, e); err != nil {
			failure = errors.Join(failure, err)
		} else {
			l.pending = append(l.pending, mirror.Entry{LedgerEntry: e, Offset: record.Offset})
		}
	}
	return failure
}
