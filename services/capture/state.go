package capture

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/consumer"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
	"github.com/tidemark-cdc/tidemark/services/internal/source/ingest"
)

// state reads what a source's earlier runs left in Kafka.
type state struct {
	client       *kgo.Client
	connection   []kgo.Opt
	topic        string
	ledger       string
	abandonEpoch uint64
	knowsOfRules bool
}

func newState(cfg kafka.Config, source ingest.Config, client *kgo.Client, log *zap.Logger) *state {
	return &state{client, cfg.Options(log), cfg.Namespace.State(source.Name), cfg.Namespace.Ledger(source.Name), source.AbandonEpoch,
		source.Columns.HasRules() || len(source.Columns.Lifted) > 0}
}

// peek returns the last checkpoint before any open transaction, or nil.
func (s *state) peek(ctx context.Context) (*tidemarkv1.Checkpoint, error) {
	stable, err := kadm.NewClient(s.client).ListCommittedOffsets(ctx, s.topic)
	if err == nil {
		err = stable.Error()
	}
	if err != nil {
		return nil, fmt.Errorf("list the offsets of %s: %w", s.topic, err)
	}
	cp := new(tidemarkv1.Checkpoint)
	if found, err := s.last(ctx, s.topic, topic.KeyCheckpoint, stable[s.topic][0].Offset, cp); !found {
		return nil, err
	}
	return cp, nil
}

// load returns the last checkpoint and its routing, both nil at the first start.
// The caller has fenced, so no transaction is still open.
func (s *state) load(ctx context.Context) (*tidemarkv1.Checkpoint, *tidemarkv1.Routing, error) {
	cp := new(tidemarkv1.Checkpoint)
	found, err := s.last(ctx, s.topic, topic.KeyCheckpoint, toEnd, cp)
	if err != nil {
		return nil, nil, err
	}
	if !found {
		cp, err = s.lost(ctx)
		return cp, nil, err
	}
	if cp.RoutingOffset == nil {
		return cp, nil, nil
	}
	routing := new(tidemarkv1.Routing)
	if found, err = s.last(ctx, s.topic, topic.KeyRouting, cp.GetRoutingOffset()+1, routing); !found && err == nil {
		if cp.GetEpoch() != s.abandonEpoch {
			return nil, nil, s.damaged("its routing record", cp)
		}
		cp.RoutingOffset = nil
	}
	return cp, routing, err
}

// withPieces returns a checkpoint, which may be nil, with what it points at.
func (s *state) withPieces(ctx context.Context, cp *tidemarkv1.Checkpoint) (from ingest.State, err error) {
	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	if from.Checkpoint = cp; cp == nil {
		return from, nil
	}
	if from.ColumnRules, err = s.columnRules(ctx, cp); err != nil || cp.GetEpoch() == s.abandonEpoch {
		return from, err
	}
	if from.Catalog, err = s.join(ctx, keyCatalog, cp.GetCatalog(), cp); err != nil {
		return from, err
	}
	if from.SnapshotQueue, err = s.join(ctx, keySnapshots, cp.GetSnapshotQueue(), cp); err != nil {
		return from, err
	}
	from.CatalogChanges, err = s.join(ctx, keyCatalogChanges, cp.GetCatalogChanges(), cp)
	return from, err
}

// columnRules lets a new epoch do without those that are lost, if the settings speak of rules.
func (s *state) columnRules(ctx context.Context, cp *tidemarkv1.Checkpoint) ([]byte, error) {
	if cp.GetColumnRules() == nil {
		return nil, nil
	}
	stored, err := s.join(ctx, keyColumnRules, cp.GetColumnRules(), cp)
	switch {
	case !run.IsStop(err) || cp.GetEpoch() != s.abandonEpoch:
		return stored, err
	case !s.knowsOfRules:
		return nil, run.Stopf("this source has run with column rules, and topic %s has lost them: give them again, each for its column's present name, or name them in --lift-rule", s.topic)
	}
	cp.ColumnRules = nil
	return nil, nil
}

func (s *state) join(ctx context.Context, key string, pieces *tidemarkv1.Pieces, cp *tidemarkv1.Checkpoint) (data []byte, err error) {
	found, window := int64(0), consumer.Range{Topic: s.topic, Start: pieces.GetFirstOffset(), End: pieces.GetFirstOffset() + pieces.GetCount()}
	err = consumer.Scan(ctx, s.connection, window, func(r *kgo.Record) error {
		piece := new(tidemarkv1.Piece)
		if string(r.Key) == pieceKey(key, found) && topic.ReadMessage(r, piece) == nil {
			data, found = append(data, piece.GetData()...), found+1
		}
		return nil
	})
	if errors.Is(err, kerr.OffsetOutOfRange) || err == nil && found < pieces.GetCount() {
		return nil, s.damaged("its table definitions, its queue of snapshots or its column rules", cp)
	}
	return data, err
}

// lost tells a first start from a state topic that was emptied: starting afresh
// after that would skip or repeat changes in silence.
func (s *state) lost(ctx context.Context) (*tidemarkv1.Checkpoint, error) {
	entry := new(tidemarkv1.LedgerEntry)
	if found, err := s.last(ctx, s.ledger, topic.KeyEntry, toEnd, entry); !found {
		return nil, err
	}
	// The ledger's copy of the checkpoint would do, but for the routing.
	cp := entry.GetCheckpoint()
	if cp.GetEpoch() != s.abandonEpoch {
		return nil, s.damaged("its checkpoint", cp)
	}
	cp.RoutingOffset = nil
	return cp, nil
}

func (s *state) damaged(what string, cp *tidemarkv1.Checkpoint) error {
	cause := fmt.Errorf("topic %s has lost %s, though changes up to gsn %d were published", s.topic, what, cp.GetGsn())
	return withWayOn(run.StopError{Cause: ingest.UnreadableError{Cause: cause}}, cp)
}

const toEnd = 1<<63 - 1

// last reads the last committed record with a key before an offset. It looks
// back from there in growing steps, so the topic's age does not matter.
func (s *state) last(ctx context.Context, name, key string, before int64, message proto.Message) (bool, error) {
	start, end, err := consumer.Bounds(ctx, s.client, name, 0)
	if err != nil {
		return false, err
	}
	end = min(end, before)
	for span := int64(64); ; span *= 16 {
		var found *kgo.Record
		window := consumer.Range{Topic: name, Start: max(start, end-span), End: end}
		err := consumer.Scan(ctx, s.connection, window, func(r *kgo.Record) error {
			if string(r.Key) == key {
				found = r
			}
			return nil
		})
		switch {
		case err != nil:
			return false, err
		case found != nil:
			if err := topic.ReadMessage(found, message); err != nil {
				return false, run.StopError{Cause: err}
			}
			return true, nil
		case window.Start == start:
			return false, nil
		}
	}
}
