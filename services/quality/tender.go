package quality

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/proof/audit"
)

// lookAgainAfter is how often damage that needs an operator is compared again.
const lookAgainAfter = 30 * time.Second

// tender repairs what it may, and opens and closes incidents of delay.
type tender struct {
	q               *quality
	started, looked time.Time
}

func newTender(q *quality) *tender { return &tender{q: q, started: time.Now(), looked: time.Now()} }

func (t *tender) step(ctx context.Context) error {
	q := t.q
	err := q.mend(ctx, q.incidents.open(q.repairsItself), func(d *audit.Damage) bool { return d.InKafka && d.Altered+d.Duplicated == 0 })
	if time.Since(t.looked) >= lookAgainAfter {
		err = errors.Join(err, q.mend(ctx, q.incidents.open(isDamage), nil))
		t.looked = time.Now()
	}
	return errors.Join(err, t.watchDelays(ctx))
}

// repairsItself reports whether an incident needs no operator. Rows that were
// changed or added are left as evidence until one asks.
func (q *quality) repairsItself(i *tidemarkv1.Incident) bool {
	return q.cfg.AutoRepair && i.GetKind() == kindMissing && i.GetRepairable()
}

func (t *tender) watchDelays(ctx context.Context) error {
	q := t.q
	late, timely := q.delays(ctx)
	var found, over []*tidemarkv1.Incident
	open := q.incidents.open(func(i *tidemarkv1.Incident) bool { return i.GetKind() == kindDelay })
	for _, i := range late {
		same := func(k *tidemarkv1.Incident) bool {
			return k.GetSource() == i.GetSource() && k.GetStage() == i.GetStage()
		}
		// Just after a start it is quality that is behind.
		if !slices.ContainsFunc(open, same) && time.Since(t.started) > min(q.cfg.MaxDelay, time.Minute) {
			found = append(found, i)
		}
	}
	for _, i := range q.incidents.standing() {
		if i.GetKind() == kindDelay && q.isRemoved(i.GetStage()) {
			i = proto.CloneOf(i)
			i.State, i.Note = stateResolved, "the subscription was removed"
			over = append(over, i)
		} else if i.GetKind() == kindDelay && timely[[2]string{i.GetSource(), i.GetStage()}] {
			i = proto.CloneOf(i)
			i.State, i.Note = stateResolved, "the stage has caught up"
			over = append(over, i)
		}
	}
	return errors.Join(q.incidents.raise(ctx, found), q.incidents.update(ctx, over))
}

// delays blames a stage only for what it adds to the delay of capture.
func (q *quality) delays(ctx context.Context) (late []*tidemarkv1.Incident, timely map[[2]string]bool) {
	timely = map[[2]string]bool{}
	stages := q.watchedStages(ctx)
	q.mu.RLock()
	defer q.mu.RUnlock()
	for _, s := range q.sources {
		timely[[2]string{s.name, stageMirror}] = len(q.mirrors.Patterns) == 0
		for _, stage := range stages {
			ahead, done := s.published.watermark(), uint64(0)
			switch stage.name {
			case stageSource, stageKafka:
				continue
			case stageCapture:
				ahead, done = change.MicrosOf(time.Now()), s.published.checkpoint.GetGsn()
			case stageHistory:
				done = s.loaded.checkpoint.GetGsn()
			case stageMirror:
				ahead, done = min(ahead, s.loaded.watermark()), q.mirrors.Sources[s.name].GSN
			}
			watermark := stage.watermark(s, nil)
			if ahead.Time().Sub(watermark.Time()) <= q.cfg.MaxDelay || stage.name == stageCapture && s.paused() {
				timely[[2]string{s.name, stage.name}] = true
			} else if stage.err == nil {
				late = append(late, &tidemarkv1.Incident{
					Kind: kindDelay, Source: s.name, Stage: stage.name, Epoch: s.published.checkpoint.GetEpoch(),
					FirstGsn: done + 1, LastGsn: max(done+1, s.published.checkpoint.GetGsn()), FirstTime: timestamp(watermark), LastTime: timestamp(ahead),
					Detail: fmt.Sprintf("the stage is more than %s behind", q.cfg.MaxDelay),
				})
			}
		}
	}
	return late, timely
}
