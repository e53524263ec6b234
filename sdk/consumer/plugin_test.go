package consumer_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/consumer"
)

func TestAFailureRollsBackThePluginsThatHaveNotCommitted(t *testing.T) {
	t.Parallel()
	c := newBroker(t, 1).capture("main")
	c.transact("shop.a")
	const ready, begun, closed = "a.init b.init c.init ", "a.begin a.insert1 b.begin", " c.close b.close a.close"
	for failing, want := range map[string]string{
		"b.init":    "a.init b.init a.close",
		"b.begin":   ready + begun + " a.rollback" + closed,
		"b.insert1": ready + begun + " b.insert1 b.rollback a.rollback" + closed,
		"b.commit1": ready + begun + " b.insert1 c.begin c.insert1 a.commit1 b.commit1 c.rollback b.rollback" + closed,
	} {
		j, failure := new(journal), errors.New("planted")
		fail := func(_ context.Context, call string) error {
			if call == failing {
				return failure
			}
			return nil
		}
		err := transactions(t, c.config(), &recorder{j, "a.", fail}, &recorder{j, "b.", fail}, &recorder{j, "c.", fail}).wait()
		if j.expect(t, want); !errors.Is(err, failure) || !strings.Contains(err.Error(), "plugin 2 (*consumer_test.recorder)") {
			t.Errorf("the error is %v", err)
		}
	}
}

func TestEachPluginResumesFromItsOwnPosition(t *testing.T) {
	t.Parallel()
	c := newBroker(t, 1).capture("main")
	cfg, first := c.config(), newRecorder()
	cfg.Group = "g"
	c.transact("shop.a")
	transactions(t, cfg, first).until(first.has(c)).stop()
	c.transact("shop.a")
	c.transact("shop.a")

	ahead, simple, fresh := newRecorder(), newRecorder(), newRecorder()
	transactions(t, cfg, resuming(ahead, id(100, 2)), simple, resuming(fresh)).until(fresh.has(c)).stop()
	ahead.expect(t, "init begin insert3 commit3 close")
	simple.expect(t, "init begin insert2 commit2 begin insert3 commit3 close")
	fresh.expect(t, "init begin insert1 commit1 begin insert2 commit2 begin insert3 commit3 close")
}

// overtaken finds at its first commit that another process has stored the second.
type overtaken struct {
	*recorder
	at change.ID
}

func (o *overtaken) Resume(context.Context, string) (change.ID, error) { return o.at, nil }

func (o *overtaken) Snapshot(ctx context.Context, c *change.Change, _ consumer.Row) error {
	return o.call(ctx, "snapshot%d", c.GSN)
}

func TestAPluginWhosePositionHasMovedGoesOnFromThere(t *testing.T) {
	t.Parallel()
	c := newBroker(t, 1).capture("main")
	c.transact("shop.a")
	c.transact("shop.a")
	c.add(change.Snapshot, "shop.a", 0)
	c.transact()
	simple, o := newRecorder(), &overtaken{recorder: newRecorder()}
	o.on = func(_ context.Context, call string) error {
		if call != "commit1" {
			return nil
		}
		o.at = id(100, 2)
		return consumer.ErrMoved
	}
	transactions(t, c.config(), o, simple).until(simple.has(c)).stop()
	o.expect(t, "init begin insert1 commit1 rollback begin snapshot3 commit3 close")
	simple.expect(t, "init begin insert1 rollback begin insert1 commit1 begin insert2 commit2 begin insert3 commit3 close")
}
