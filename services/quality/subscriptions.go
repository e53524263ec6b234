package quality

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/control"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/subscription"
	"github.com/tidemark-cdc/tidemark/services/internal/proof/audit"
)

const kindDeadLetter = "dead-letter"

// watchedSubscription is one of notify's, found by its topic.
type watchedSubscription struct {
	book *subscription.Book

	mu    sync.Mutex
	asked time.Time
	last  stage
}

// noteSubscriptions is called by one goroutine, which alone changes the map.
func (q *quality) noteSubscriptions(topics kadm.TopicDetails) {
	found := map[string]*watchedSubscription{}
	for _, name := range subscription.Names(q.cfg.Kafka.Namespace, topics) {
		if found[name] = q.subscriptions[name]; found[name] == nil {
			found[name] = &watchedSubscription{book: subscription.NewBook(q.cfg.Kafka, q.client, name, q.log)}
		}
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.subscriptions = found
}

func (q *quality) subscriptionStages(ctx context.Context) (stages []stage) {
	q.mu.RLock()
	names := slices.Sorted(maps.Keys(q.subscriptions))
	q.mu.RUnlock()
	for _, name := range names {
		stages = append(stages, q.subscriptionStage(ctx, name))
	}
	return stages
}

// subscriptionStage reads the group's offsets before the dead letters. Notify writes
// them in the other order, so no offset is seen to pass a letter that is not.
func (q *quality) subscriptionStage(ctx context.Context, name string) stage {
	st := stage{name: notifyPrefix + name, subscription: new(subscription.State)}
	q.mu.RLock()
	w := q.subscriptions[name]
	q.mu.RUnlock()
	if w == nil {
		return st
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Since(w.asked) < offsetsAge {
		return w.last
	}
	bounded, cancel := context.WithTimeout(context.WithoutCancel(ctx), offsetsTime) // others get the same answer
	defer cancel()
	committed, err := q.offsets.committed(bounded, q.cfg.Kafka.Namespace.NotifyGroup(name))
	var state *subscription.State
	if err == nil {
		state, err = w.book.Read(bounded)
	}
	if st.err = err; err == nil {
		st.committed, st.subscription = committed, state
	}
	w.asked, w.last = time.Now(), st
	return st
}

// isRemoved reports whether a stage is that of a subscription which no longer exists.
func (q *quality) isRemoved(stage string) bool {
	name, ok := strings.CutPrefix(stage, notifyPrefix)
	q.mu.RLock()
	defer q.mu.RUnlock()
	return ok && q.subscriptions[name] == nil
}

func (st stage) subscriptionName() string { return strings.TrimPrefix(st.name, notifyPrefix) }

// takes reports whether the stage is a subscription that takes a table.
func (st stage) takes(name change.Name) bool {
	return st.subscription != nil && len(st.subscription.Terms) > 0 && st.subscription.Current().Takes(name)
}

// judgeSubscription objects unless the subscription has taken all the tables for the whole period.
func (v *verdict) judgeSubscription(sc *scope) {
	state, name := v.stage.subscription, v.stage.subscriptionName()
	if v.stage.err != nil {
		return
	}
	if len(state.Terms) == 0 {
		v.object(CodeNeedsOperator, "", "no subscription named %s has started; `tidemark status` lists those that have", name)
		return
	}
	for _, table := range sc.tables {
		since := state.Since(func(t subscription.Terms) bool { return t.Takes(table) })
		switch {
		case !v.stage.takes(table):
			v.object(CodeNever, "", "subscription %s does not take %s", name, table)
		case since == 0:
			v.object(CodeWaiting, "", "subscription %s is starting with new settings", name)
		case v.since != 0 && v.since < since, v.until < since:
			v.object(CodeNever, "", "subscription %s has taken %s, with its present filters, only since %s", name, table, showTime(since))
		case since > control.Beginning:
			v.from = max(v.from, since)
		}
	}
}

// starts returns the offsets below which a subscription that began with the
// earliest records found none. The terms of any other say from when it has all.
func (st stage) starts() offsets {
	starts := offsets{}
	if start := st.subscription.Start(); start.GetEarliest() {
		for _, o := range start.GetOffsets() {
			starts[partition{o.GetTopic(), o.GetPartition()}] = o.GetOffset()
		}
	}
	return starts
}

// judgeLetters objects to the dead letters up to an instant. An open one also bears on
// periods that begin after it, as the receiver still lacks the change.
func (v *verdict) judgeLetters(sc *scope, f feed, upTo change.Micros) {
	for _, letter := range v.stage.subscription.Letters {
		first, last, bears := f.spanOf(letter, sc.pattern.Touches)
		if !bears || first > upTo || !subscription.IsOpen(letter) && last < v.since {
			continue
		}
		i := &tidemarkv1.Incident{
			Id: letter.GetId(), Kind: kindDeadLetter, State: stateAcknowledged, Source: f.source.name, Stage: v.stage.name,
			Database: letter.GetDatabase(), Table: letter.GetTable(), Epoch: letter.GetEpoch(), FirstGsn: letter.GetGsn(), LastGsn: letter.GetGsn(),
			FirstTime: timestamp(first), LastTime: timestamp(last), Opened: timestamp(change.Micros(letter.GetWritten())),
			Detail: fmt.Sprintf("%s: %s", letter.GetKind(), letter.GetReason()), Note: letter.GetAcknowledged(),
		}
		if subscription.IsOpen(letter) {
			i.State = stateOpen
			v.object(CodeNeedsOperator, f.source.name, "dead letter %s was not delivered (%s); run `tidemark notify redeliver %s` or `tidemark notify acknowledge %[3]s %[1]s --reason ...`",
				i.GetId(), i.GetDetail(), v.stage.subscriptionName())
		}
		if !v.letters[letter] {
			v.letters[letter] = true
			v.list(i)
		}
	}
}

// spanOf returns the times of the feed's changes that a letter may stand for.
func (f feed) spanOf(letter *tidemarkv1.DeadLetter, concerns func(change.Name) bool) (first, last change.Micros, bears bool) {
	r, at := letter.GetRecords(), change.Micros(letter.GetTime())
	if r == nil {
		return at, at, letter.GetSource() == f.source.name && concerns(audit.NameOf(letter))
	}
	// Only their topic says which tables unread records are of.
	marks, written := f.source.marks[partition{r.GetTopic(), r.GetPartition()}], change.Micros(letter.GetWritten())
	first, last = min(written-1, consumedUpTo(marks, r.GetFirstOffset()))+1, max(written, deletedUpTo(marks, r.GetLastOffset()+1))
	if marks.GetDroppedUpTo() != 0 { // the offsets may be those of the topic before
		first = 1
	}
	return first, last, slices.Contains(f.topics, r.GetTopic()) || slices.Contains(f.notices, r.GetTopic())
}

// beforeLetters returns the last instant of a table that no open letter bears on.
func (st stage) beforeLetters(f feed, table change.Name) change.Micros {
	upTo, concerns := forever, func(name change.Name) bool { return slices.Contains(enclosing(table), name) }
	for _, letter := range st.subscription.Letters {
		if first, _, bears := f.spanOf(letter, concerns); bears && subscription.IsOpen(letter) {
			upTo = min(upTo, first-1)
		}
	}
	return upTo
}

func subscriptionStatuses(stages []stage) (statuses []*tidemarkv1.SubscriptionStatus) {
	for _, st := range stages {
		if st.subscription != nil && st.err == nil {
			terms := st.subscription.Current()
			statuses = append(statuses, &tidemarkv1.SubscriptionStatus{
				Name: st.subscriptionName(), Tables: terms.GetTables(), Exclude: terms.GetExclude(), DeadLetters: uint32(st.subscription.Open()),
			})
		}
	}
	return statuses
}
