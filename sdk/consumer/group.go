package consumer

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

const (
	commitPeriod = 500 * time.Millisecond
	// positionFormat is the metadata of a ledger's committed offset.
	positionFormat = "tidemark.position/1 epoch=%d gsn=%d"
)

func groupOptions(group string) []kgo.Opt {
	return []kgo.Opt{
		kgo.ConsumerGroup(group),
		// A dead member holds its partitions this long.
		kgo.SessionTimeout(10 * time.Second),
		kgo.HeartbeatInterval(time.Second),
	}
}

// member has the group share out the ledgers, and so the sources. Its client reads nothing.
type member struct {
	*transactionReader
	// mu keeps a commit from overtaking a later one, or a source's handover.
	mu    sync.Mutex
	group *kgo.Client
}

// takePart is a member of the group until ctx ends.
func (r *transactionReader) takePart(ctx context.Context) error {
	m := &member{transactionReader: r}
	leaving, cancel := withGrace(ctx)
	defer cancel()
	among := func(ledgers map[string][]int32) func(string) bool {
		return func(source string) bool { return len(ledgers[r.cfg.Namespace.Ledger(source)]) > 0 }
	}
	// The group's callbacks can run before the client is returned.
	m.mu.Lock()
	group, err := r.dial(append(groupOptions(r.cfg.Group),
		kgo.ConsumeRegex(), kgo.ConsumeTopics("^"+regexp.QuoteMeta(r.cfg.Namespace.Ledger(""))), kgo.DisableAutoCommit(),
		kgo.OnPartitionsAssigned(func(_ context.Context, group *kgo.Client, ledgers map[string][]int32) {
			for ledger := range ledgers {
				group.PauseFetchTopics(ledger)
				source, _ := r.sourceOf(ledger)
				r.start(ctx, source)
			}
		}),
		kgo.OnPartitionsRevoked(func(_ context.Context, _ *kgo.Client, ledgers map[string][]int32) {
			m.handOver(leaving, among(ledgers))
		}),
		kgo.OnPartitionsLost(func(_ context.Context, _ *kgo.Client, ledgers map[string][]int32) { r.halt(among(ledgers)) }),
	)...)
	m.group = group
	m.mu.Unlock()
	if err != nil {
		return err
	}
	defer group.Close()

	stage := groupStage{member: m}
	for err == nil {
		if err = m.await(ctx); err == nil {
			if err = errors.Join(m.commitRunning(ctx), stage.advance(ctx, m.running(every))); err != nil {
				err = r.retryAfter(ctx, err)
			}
		}
	}
	if ctx.Err() == nil {
		r.fail(err)
	}
	if err := stage.advance(leaving, m.handOver(leaving, every)); err != nil {
		r.cfg.OnTrouble(err)
	}
	return err
}

// await lets commitPeriod pass, and returns what has gone wrong with the membership.
func (m *member) await(ctx context.Context) error {
	waiting, cancel := context.WithTimeout(ctx, commitPeriod)
	defer cancel()
	for waiting.Err() == nil {
		for _, failed := range m.group.PollFetches(waiting).Errors() {
			if _, ofGroup := errors.AsType[*kgo.ErrGroupSession](failed.Err); ofGroup {
				return m.retryAfter(ctx, fmt.Errorf("group %s: %w", m.cfg.Group, failed.Err))
			}
		}
	}
	return ctx.Err()
}

// handOver stops some sources and commits their progress, so that their next owner repeats nothing.
func (m *member) handOver(ctx context.Context, chosen func(string) bool) []*source {
	halted := m.halt(chosen)
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.commitProgress(ctx, halted); err != nil {
		m.cfg.OnTrouble(err)
	}
	return halted
}

func (m *member) commitRunning(ctx context.Context) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.commitProgress(ctx, m.running(every))
}

func (m *member) commitProgress(ctx context.Context, sources []*source) error {
	ledgers, positions := places{}, map[string]string{}
	for _, s := range sources {
		if p, ledger := s.progressed(), m.cfg.Namespace.Ledger(s.name); p.known {
			ledgers[partition{topic: ledger}], positions[ledger] = p.offset, fmt.Sprintf(positionFormat, p.position.Epoch, p.position.GSN)
		}
	}
	return m.commit(ctx, ledgers, positions)
}

// commit stores offsets as this member, with metadata for each topic. Topics of changes
// that the ACLs let it see but not read are left out.
func (m *member) commit(ctx context.Context, at places, metadata map[string]string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, drainTime/2)
	defer cancel()
	ctx = kgo.PreCommitFnContext(ctx, func(request *kmsg.OffsetCommitRequest) error {
		for _, t := range request.Topics {
			for i := range t.Partitions {
				t.Partitions[i].Metadata = new(metadata[t.Topic])
			}
		}
		return nil
	})
	m.group.CommitOffsetsSync(ctx, at.offsets(), func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, failure error) {
		if err = failure; err != nil {
			return
		}
		for _, t := range response.Topics {
			for _, p := range t.Partitions {
				if p.ErrorCode != 0 && p.ErrorCode != kerr.RebalanceInProgress.Code && (metadata != nil || p.ErrorCode != kerr.TopicAuthorizationFailed.Code) {
					err = kerr.ErrorForCode(p.ErrorCode)
				}
			}
		}
	})
	if err != nil {
		return fmt.Errorf("commit the offsets of group %s: %w", m.cfg.Group, err)
	}
	return nil
}

// committed returns the group's offset in the ledger, or nil.
func (l *ledger) committed(ctx context.Context) (*kadm.Offset, error) {
	var all map[partition]kadm.Offset
	err := l.retry(ctx, func() (err error) { all, err = l.groupOffsets(ctx); return err })
	if offset, found := all[l.partition]; found {
		return &offset, nil
	}
	return nil, err
}

// positionIn returns the position that a member stored with an offset. It lacks an epoch if there is none.
func (l *ledger) positionIn(offset *kadm.Offset) change.ID {
	if at := (change.ID{Source: l.source}); offset != nil {
		if _, err := fmt.Sscanf(offset.Metadata, positionFormat, &at.Epoch, &at.GSN); err == nil {
			return at
		}
	}
	return change.ID{Source: l.source}
}
