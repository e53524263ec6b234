package quality

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/control"
	"github.com/tidemark-cdc/tidemark/services/internal/proof/audit"
)

const (
	goneRequestPrefix = requestPrefix + "gone-"
	// requestsInFlight bounds memory, and what the control topic holds.
	requestsInFlight = 4
	// rowBytes leaves room for the rest of a request, and rowOverhead for a row's tags and lengths.
	rowBytes    = control.MaxRequestBytes - 8<<10
	rowOverhead = 16
)

// refusedError is capture's reason for not reading rows again.
type refusedError string

func (e refusedError) Error() string { return "capture refused: " + string(e) }

// rereader has capture read any number of one shard's rows again.
type rereader struct {
	q      *quality
	source *source
	shard  change.Name
	// prefix and a digest of its keys make a request's id.
	prefix, reason string

	rows     []*tidemarkv1.RereadRow
	size     int
	inFlight []*sentRequest
	// end is that of the last answer.
	end *tidemarkv1.Point
}

type sentRequest struct {
	*tidemarkv1.SnapshotRequest
	// answered is closed once end and refusal are set.
	answered chan struct{}
	end      *tidemarkv1.Point
	refusal  string
}

// add takes a row's key, and its last text if it is to be deleted should MySQL lack it.
func (r *rereader) add(ctx context.Context, key, last string) error {
	if len(key)+len(last) > rowBytes && last != "" {
		last = "{}" // its DELETE has only the key
	}
	size := len(key) + len(last) + rowOverhead
	if len(r.rows) == control.MaxRequestRows || r.size+size > rowBytes {
		if err := r.send(ctx); err != nil {
			return err
		}
	}
	r.rows, r.size = append(r.rows, &tidemarkv1.RereadRow{Key: key, Last: last}), r.size+size
	return nil
}

func (r *rereader) send(ctx context.Context) error {
	if len(r.rows) == 0 {
		return nil
	}
	if err := r.await(ctx, requestsInFlight-1); err != nil {
		return err
	}
	digest := xxh3.New()
	fmt.Fprintf(digest, "%q %q", r.shard.Database, r.shard.Table)
	for _, row := range r.rows {
		_, _ = digest.WriteString(row.GetKey()) // it cannot fail
	}
	sent := &sentRequest{answered: make(chan struct{}), SnapshotRequest: &tidemarkv1.SnapshotRequest{
		Id: fmt.Sprintf("%s-%016x", r.prefix, digest.Sum64()), Reason: r.reason, Shards: []*tidemarkv1.TableName{tableName(r.shard)}, Rows: r.rows,
	}}
	r.rows, r.size, r.inFlight = nil, 0, append(r.inFlight, sent)
	r.source.awaited.Store(sent.GetId(), sent)
	return r.ask(ctx, sent)
}

func (r *rereader) ask(ctx context.Context, sent *sentRequest) error {
	ctx, cancel := context.WithTimeout(ctx, stepTime)
	defer cancel()
	return control.Ask(ctx, r.q.client, r.q.cfg.Kafka.Namespace, r.source.name, sent.SnapshotRequest)
}

// await returns once no more than some requests are unanswered.
func (r *rereader) await(ctx context.Context, left int) error {
	for len(r.inFlight) > left {
		sent := r.inFlight[0]
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-sent.answered:
			if r.inFlight, r.end = r.inFlight[1:], later(r.end, sent.end); sent.refusal != "" {
				return refusedError(sent.refusal)
			}
		case <-time.After(askAgainAfter):
			r.q.mu.RLock()
			retired, paused := r.source.published.retired() != 0, r.source.paused()
			r.q.mu.RUnlock()
			if retired {
				return refusedError("the source is retired")
			}
			if !paused {
				if err := r.ask(ctx, sent); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// finish returns once every row is published.
func (r *rereader) finish(ctx context.Context) error {
	if err := r.send(ctx); err != nil {
		return err
	}
	return r.await(ctx, 0)
}

func (r *rereader) close() {
	for _, sent := range r.inFlight {
		r.source.awaited.Delete(sent.GetId())
	}
}

// noteAnswers wakes those who asked, and remembers for whichever replica sweeps next how far rows were removed.
func (s *source) noteAnswers(e entry) {
	for _, a := range e.GetAnswers() {
		end := &tidemarkv1.Point{Epoch: e.GetCheckpoint().GetEpoch(), Gsn: a.GetGsn(), Time: a.GetTime()}
		if strings.HasPrefix(a.GetRequest(), goneRequestPrefix) && len(a.GetShards()) == 1 {
			r := s.readingsOf(audit.NameOf(a.GetShards()[0]))
			if r.Removed = end; a.GetRefusal() != "" && unswept(r) != nil {
				r.Refusal = a.GetRefusal()
			}
		}
		if waiting, ok := s.awaited.LoadAndDelete(a.GetRequest()); ok {
			sent := waiting.(*sentRequest)
			sent.end, sent.refusal = end, a.GetRefusal()
			close(sent.answered)
		}
	}
}
