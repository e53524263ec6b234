package notify

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"pgregory.net/rapid"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
)

// scene is a receiver and a dead-letter topic. A change's JSON is its gsn.
type scene struct {
	judge            func(changes []int) answer
	accepted, buried []int
	sent             []message
}

func (s *scene) close() {}

func (s *scene) send(_ context.Context, m message) answer {
	var batch struct{ Changes []int }
	if err := json.Unmarshal(m.body, &batch); err != nil {
		panic(err)
	}
	a := s.judge(batch.Changes)
	if s.sent = append(s.sent, m); a.outcome == accepted {
		s.accepted = append(s.accepted, batch.Changes...)
	}
	return a
}

func (s *scene) bury(_ context.Context, letter *tidemarkv1.DeadLetter, _ []byte, limit int) error {
	if len(s.buried) >= limit {
		return errors.New("full")
	}
	s.buried = append(s.buried, int(letter.GetGsn()))
	return nil
}

// deliver takes no real time, and gives up after a day.
func (s *scene) deliver(t *testing.T, count, batchSize int) (err error) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 24*time.Hour)
		defer cancel()
		c := &courier{
			Subscription: &Subscription{
				Name: strings.Repeat("n", 100), Worker: &Worker{Command: []string{"w"}}, BatchSize: batchSize, BatchBytes: 1 << 20,
				MaxBackoff: 30 * time.Second, GiveUpAfter: 10 * time.Minute, MaxDeadLetters: 100,
			},
			receiver: s, letters: s, meters: newMetrics(run.NewTelemetry(zap.NewNop())).of("n"), log: zap.NewNop(), warnings: zap.NewNop(), stopping: ctx,
		}
		err = c.deliverAll(ctx, numbered(count), nil)
	})
	return err
}

func numbered(count int) (items []item) {
	for gsn := range count {
		items = append(items, item{id: change.ID{Source: "main", Epoch: 1, GSN: uint64(gsn)}, json: fmt.Append(nil, gsn)})
	}
	return items
}

func TestOnlyPoisonBecomesADeadLetter(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		count, bad := rapid.IntRange(1, 60).Draw(r, "count"), rapid.SampledFrom([]outcome{refused, failed, unavailable})
		poison := rapid.MapOfN(rapid.IntRange(0, count-1), rapid.SampledFrom([]outcome{refused, failed}), 0, 4).Draw(r, "poison")
		begins, lasts, outage := rapid.IntRange(0, 30).Draw(r, "begins"), rapid.IntRange(0, 200).Draw(r, "lasts"), bad.Draw(r, "outage")
		s := new(scene)
		s.judge = func(changes []int) answer {
			if len(s.sent) >= begins && len(s.sent) < begins+lasts {
				return answer{outcome: outage}
			}
			for _, gsn := range changes {
				if poison[gsn] != "" {
					return answer{outcome: poison[gsn]}
				}
			}
			return answer{outcome: accepted}
		}
		err := s.deliver(t, count, rapid.IntRange(1, 40).Draw(r, "batch"))
		var sound, poisonous []int
		for gsn := range count {
			if poison[gsn] == "" {
				sound = append(sound, gsn)
			} else {
				poisonous = append(poisonous, gsn)
			}
		}
		if err != nil || !slices.Equal(s.accepted, sound) || !slices.Equal(s.buried, poisonous) {
			r.Fatalf("%v were accepted and %v buried: %v", s.accepted, s.buried, err)
		}
	})
}

func TestAReceiverThatTakesOnlyProbesDoesNotEmptyTheStream(t *testing.T) {
	for _, c := range []struct {
		outcome outcome
		lasts   time.Duration
		buried  int
	}{{refused, 48 * time.Hour, 100}, {unavailable, 48 * time.Hour, 0}, {failed, 9 * time.Minute, 0}, {failed, 35 * time.Minute, 3}} {
		var began time.Time
		s := &scene{judge: func(changes []int) answer {
			if began.IsZero() {
				began = time.Now()
			}
			if len(changes) == 0 || time.Since(began) > c.lasts {
				return answer{outcome: accepted}
			}
			return answer{outcome: c.outcome}
		}}
		if err := s.deliver(t, 1000, 500); len(s.buried) != c.buried || (err == nil) != (len(s.accepted)+c.buried == 1000) {
			t.Errorf("%+v: %d were accepted and %d buried: %v", c, len(s.accepted), len(s.buried), err)
		}
	}
}

func TestPausesGrowVaryAndHeedTheReceiver(t *testing.T) {
	var at []time.Time
	s := &scene{judge: func([]int) answer {
		switch at = append(at, time.Now()); len(at) {
		case 20:
			return answer{outcome: unavailable, after: 5 * time.Minute}
		case 21:
			return answer{outcome: accepted}
		}
		return answer{outcome: unavailable}
	}}
	if err := s.deliver(t, 3, 3); err != nil {
		t.Fatal(err)
	}
	pause := func(try int) time.Duration { return at[try].Sub(at[try-1]) }
	if pause(1) > firstBackoff || pause(18) < 15*time.Second || pause(18) > 30*time.Second || pause(18) == pause(19) || pause(20) != 5*time.Minute {
		t.Errorf("the tries were at %v", at)
	}
	if s.sent[0].id != s.sent[20].id || s.sent[0].id == newMessage(strings.Repeat("n", 100), numbered(2), false).id {
		t.Error("an id does not stand for a batch's changes")
	}
}

func TestABatchKeepsToItsBytes(t *testing.T) {
	s, items := &Subscription{Name: strings.Repeat("n", 100), BatchSize: 1000, BatchBytes: 1024}, numbered(1000)
	items[500].json = make([]byte, 2000)
	for len(items) > 0 {
		n := s.firstBatch(items)
		if size := len(newMessage(s.Name, items[:n], true).body); (size > s.BatchBytes) != (n == 1 && items[0].id.GSN == 500) {
			t.Fatalf("%d changes from %d take %d bytes", n, items[0].id.GSN, size)
		}
		items = items[n:]
	}
}
