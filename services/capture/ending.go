package capture

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/consumer"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/control"
)

// Ending is the instant after which a source has no change.
type Ending struct {
	// word is "now" or "watermark", which are settled once capture is fenced.
	word string
	at   change.Micros
}

// ParseEnding reads "now", "watermark" or a time in RFC 3339.
func ParseEnding(text string) (Ending, error) {
	if text == "now" || text == "watermark" {
		return Ending{word: text}, nil
	}
	at, err := change.ParseMicros(text)
	if err != nil {
		return Ending{}, fmt.Errorf("%w, or else watermark or now", err)
	}
	return Ending{at: at}, nil
}

// wish returns the instant that is meant, given a source's last checkpoint or nil.
func (e Ending) wish(cp *tidemarkv1.Checkpoint, now change.Micros) change.Micros {
	switch e.word {
	case "watermark":
		return max(change.Micros(cp.GetWatermark()), control.Beginning)
	case "now":
		return now
	default:
		return e.at
	}
}

// settle returns the instant of retirement, given the time of the last published change.
func (e Ending) settle(cp *tidemarkv1.Checkpoint, last, now change.Micros) (change.Micros, error) {
	retired := change.Micros(cp.GetRetired())
	show := func(m change.Micros) string { return m.Time().Format(time.RFC3339Nano) }
	switch {
	case retired != 0 && (e.word != "" || e.at == retired):
		return retired, nil
	case retired != 0:
		return 0, fmt.Errorf("it was already retired, at %s", show(retired))
	case e.at > now:
		return 0, fmt.Errorf("%s is in the future; retire the source once its writes have ended", show(e.at))
	case e.word == "" && e.at < last:
		return 0, fmt.Errorf("it has published changes up to %s, which is after %s; give a later instant, or --at watermark", show(last), show(e.at))
	default:
		return max(last, e.wish(cp, now)), nil
	}
}

// instant settles an ending against the ledger. Until capture is fenced it looks
// no further than the transaction that may be open.
func (o *Operator) instant(ctx context.Context, name string, ending Ending, cp *tidemarkv1.Checkpoint, fenced bool) (change.Micros, error) {
	now, last := change.MicrosOf(time.Now()), change.Micros(0)
	ledger := consumer.Range{Topic: o.cfg.Kafka.Namespace.Ledger(name)}
	if wish := ending.wish(cp, now); cp.GetGsn() > 0 && cp.GetRetired() == 0 && wish < change.Micros(cp.GetTime()) && (fenced || o.topics.Has(ledger.Topic)) {
		var err error
		if ledger.Start, ledger.End, err = consumer.Bounds(ctx, o.client, ledger.Topic, 0); err != nil {
			return 0, err
		}
		if !fenced {
			stable, err := kadm.NewClient(o.client).ListCommittedOffsets(ctx, ledger.Topic)
			if err != nil {
				return 0, fmt.Errorf("list the offsets of %s: %w", ledger.Topic, err)
			}
			ledger.End = stable[ledger.Topic][0].Offset
		}
		if last, err = lastChange(ctx, o.state(name).connection, ledger, change.Micros(cp.GetTime()), wish); err != nil {
			return 0, err
		}
	}
	return ending.settle(cp, last, now)
}

// lastChange narrows down a bound on the time of a ledger's last change. It reads
// backwards until it finds that change, or the bound is at most enough.
func lastChange(ctx context.Context, connection []kgo.Opt, ledger consumer.Range, bound, enough change.Micros) (change.Micros, error) {
	var found int64
	for span := int64(64); found == 0 && bound > enough && ledger.Start < ledger.End; span *= 16 {
		window := consumer.Range{Topic: ledger.Topic, Start: max(ledger.Start, ledger.End-span), End: ledger.End}
		err := consumer.Scan(ctx, connection, window, func(r *kgo.Record) error {
			entry := new(tidemarkv1.LedgerEntry)
			if err := topic.ReadMessage(r, entry); err != nil {
				return err
			}
			bound = min(bound, change.Micros(entry.GetCheckpoint().GetTime()))
			for _, t := range entry.GetTables() {
				found = max(found, t.GetLastTime())
			}
			return nil
		})
		if err != nil {
			return 0, err
		}
		ledger.End = window.Start
	}
	return cmp.Or(change.Micros(found), bound), nil
}
