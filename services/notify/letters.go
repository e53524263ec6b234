package notify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/consumer"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/subscription"
)

const (
	// pieceBytes fits Kafka's default limit on a record.
	pieceBytes  = 512 << 10
	pieceFormat = "dead-letter-piece/1"
	// maxReasonBytes bounds text that a receiver or a damaged record supplies.
	maxReasonBytes = 2000

	// The other kinds of letter are outcomes.
	kindUnreadable = "unreadable"
	kindExpired    = "expired"
)

var (
	errBuried = errors.New("it is a dead letter already")
	errWhole  = errors.New("all pieces are read")
)

func letterOfChange(it item, a answer) *tidemarkv1.DeadLetter {
	return &tidemarkv1.DeadLetter{
		Id: it.id.String(), Kind: string(a.outcome), Reason: shorten(a.reason),
		Source: it.id.Source, Epoch: it.id.Epoch, Gsn: it.id.GSN, Database: it.table.Database, Table: it.table.Table, Time: int64(it.time),
	}
}

func letterOfRejection(r *consumer.Rejection) *tidemarkv1.DeadLetter {
	letter := &tidemarkv1.DeadLetter{
		Id: fmt.Sprintf("%s/%d/%d", r.Topic, r.Partition, r.Start), Kind: kindUnreadable, Reason: shorten(r.Reason.Error()),
		Records: &tidemarkv1.PartitionRange{Topic: r.Topic, Partition: r.Partition, FirstOffset: r.Start, LastOffset: r.End - 1, Count: uint64(r.End - r.Start)},
	}
	if r.Record == nil {
		letter.Id, letter.Kind = fmt.Sprintf("%s-%d", letter.GetId(), r.End-1), kindExpired
	}
	return letter
}

func shorten(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxReasonBytes)], "?")
}

// letterbox writes to a subscription's topic.
type letterbox struct {
	*subscription.Book
	name   string
	client *kgo.Client
}

func newLetterbox(cfg kafka.Config, client *kgo.Client, name string, log *zap.Logger) *letterbox {
	return &letterbox{subscription.NewBook(cfg, client, name, log), name, client}
}

func (l *letterbox) read(ctx context.Context) (*subscription.State, error) {
	ctx, cancel := context.WithTimeout(ctx, kafkaTime)
	defer cancel()
	return l.Read(ctx)
}

func (l *letterbox) write(ctx context.Context, key string, message proto.Message) error {
	record, err := topic.MessageRecord(l.Topic, key, message)
	if err != nil {
		return err
	}
	return l.produce(ctx, record)
}

// produce returns once every in-sync replica has the records.
func (l *letterbox) produce(ctx context.Context, records ...*kgo.Record) error {
	ctx, cancel := context.WithTimeout(ctx, kafkaTime)
	defer cancel()
	if err := l.client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return fmt.Errorf("write to %s: %w", l.Topic, err)
	}
	return nil
}

func pieceKey(letter *tidemarkv1.DeadLetter, number uint32) []byte {
	return fmt.Appendf(nil, "%s%s/%d", subscription.KeyPiece, letter.GetId(), number)
}

// bury stores a letter after its change's JSON, so that it can be redelivered when
// the data topic has long expired.
func (l *letterbox) bury(ctx context.Context, letter *tidemarkv1.DeadLetter, json []byte, limit int) error {
	state, err := l.read(ctx)
	if err != nil {
		return err
	}
	// Offsets, unlike identities, repeat when a topic is made again.
	if known := state.Letters[letter.GetId()]; known != nil && (subscription.IsOpen(known) || json != nil) {
		return errBuried
	}
	if state.Open() >= limit {
		return fmt.Errorf("max-dead-letters (%d) are open, so the subscription waits; see `tidemark notify dead-letters %s`", limit, l.name)
	}
	letter.Written, letter.Pieces = int64(change.MicrosOf(time.Now())), 0
	for piece := range slices.Chunk(json, pieceBytes) {
		record := &kgo.Record{
			Topic: l.Topic, Key: pieceKey(letter, letter.GetPieces()), Value: piece,
			Headers: []kgo.RecordHeader{{Key: topic.HeaderFormat, Value: []byte(pieceFormat)}},
		}
		if err := l.produce(ctx, record); err != nil {
			return err
		}
		if letter.Pieces++; letter.GetPieces() == 1 {
			letter.PiecesOffset = record.Offset
		}
	}
	return l.write(ctx, subscription.KeyLetter+letter.GetId(), letter)
}

// change returns the JSON of an open letter's change. Two instances may have written
// the same pieces, of which compaction leaves any, so they are found by their keys.
func (l *letterbox) change(ctx context.Context, letter *tidemarkv1.DeadLetter) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, kafkaTime)
	defer cancel()
	_, end, err := consumer.Bounds(ctx, l.client, l.Topic, 0)
	if err != nil {
		return nil, err
	}
	pieces, wanted := make([][]byte, letter.GetPieces()), map[string]uint32{}
	for number := range letter.GetPieces() {
		wanted[string(pieceKey(letter, number))] = number
	}
	err = l.Scan(ctx, letter.GetPiecesOffset(), end, func(r *kgo.Record) error {
		if number, ok := wanted[string(r.Key)]; ok && string(topic.Header(r, topic.HeaderFormat)) == pieceFormat {
			pieces[number] = r.Value
			if delete(wanted, string(r.Key)); len(wanted) == 0 {
				return errWhole
			}
		}
		return nil
	})
	switch {
	case errors.Is(err, errWhole):
		return slices.Concat(pieces...), nil
	case err == nil:
		return nil, fmt.Errorf("%s no longer has all of change %s", l.Topic, letter.GetId())
	default:
		return nil, err
	}
}

// settle removes a letter, or with a reason acknowledges it, and removes its change.
func (l *letterbox) settle(ctx context.Context, letter *tidemarkv1.DeadLetter, reason string) (err error) {
	key := subscription.KeyLetter + letter.GetId()
	records := []*kgo.Record{{Topic: l.Topic, Key: []byte(key)}}
	if reason != "" {
		acknowledged := proto.CloneOf(letter)
		acknowledged.Acknowledged, acknowledged.Pieces, acknowledged.PiecesOffset = reason, 0, 0
		if records[0], err = topic.MessageRecord(l.Topic, key, acknowledged); err != nil {
			return err
		}
	}
	for number := range letter.GetPieces() {
		records = append(records, &kgo.Record{Topic: l.Topic, Key: pieceKey(letter, number)})
	}
	return l.produce(ctx, records...)
}
