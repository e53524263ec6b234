package pipeline_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

func TestAReceiverEndsEqualToMySQLThroughKillsAndFailures(t *testing.T) {
	t.Parallel()
	needsRealKafka(t)
	p, in, stuck := newPipe(t, sharedMySQL), newInbox(t), newInbox(t)
	mishaps := rand.New(rand.NewPCG(*killSeed, 1))
	in.judge = func(*notifiedBatch) (int, bool) {
		statuses := []int{0, http.StatusInternalServerError, http.StatusServiceUnavailable, http.StatusTooManyRequests}
		if n := mishaps.IntN(8 * len(statuses)); n < len(statuses) {
			return statuses[n], mishaps.IntN(2) == 0
		}
		return http.StatusOK, true
	}
	stuck.judge = func(*notifiedBatch) (int, bool) { return 0, false }
	settings := p.subscriptions(stuck.subscription("stuck", ""), in.subscription("copy", "batch-size: 100, timeout: 500ms"))
	running := []*testbed.Service{p.notify(settings), p.notify(settings)}
	p.capture()
	j, stop := p.quality(), p.write()
	for kill := range 6 {
		in.awaitRequests(15)
		running[kill%2].Kill()
		p.evictMembersOf(p.namespace.NotifyGroup("copy"))
		if running[kill%2] = p.notify(settings); kill == 2 {
			in.locked(func() { in.secret = newSecret })
		}
	}
	stop()
	until := time.Now()
	j.await("ready", "w", until, "&stage=notify:copy")
	changes := in.all()
	must(t, p.notifiedDiffers(changes))
	j.expect("waiting", "w", until, "&stage=notify:stuck", "in the stage notify:stuck")
	expectPhrases(t, p.notifyCommand(0, settings, "dead-letters", "copy", "--all"), "No dead letter")
	in.locked(func() { t.Logf("%d changes in %d requests, and %d repeats", len(changes), in.requests, in.repeats) })

	at := slices.IndexFunc(changes, func(c notification) bool { return c.Op == "UPDATE" })
	if p.notifiedDiffers(slices.Delete(slices.Clone(changes), at, at+1)) == nil || p.notifiedDiffers(slices.Insert(slices.Clone(changes), at, changes[at])) == nil {
		t.Error("the comparison misses a lost or a repeated change")
	}
}

func TestADeadLetterWithholdsItsTableUntilItIsSettled(t *testing.T) {
	t.Parallel()
	p, in := newPipe(t, sharedMySQL), newInbox(t)
	p.exec("CREATE TABLE t (id INT PRIMARY KEY, v LONGTEXT); CREATE TABLE sound LIKE t")
	cured := false
	in.secret = "whsec_" + strings.Repeat("A", 32)
	in.judge = func(batch *notifiedBatch) (int, bool) {
		for _, c := range batch.Changes {
			switch v := c.After["v"]; {
			case v == nil:
			case *v == "crash":
				return http.StatusInternalServerError, false
			case len(*v) > 1<<20 && (!cured || !batch.Redelivery):
				return http.StatusRequestEntityTooLarge, false
			}
		}
		return http.StatusOK, true
	}
	settings := p.subscriptions(in.subscription("s", "give-up-after: 1s, max-dead-letters: 2"))
	notify := p.notify(settings)
	p.capture()
	j := p.quality()
	const stage = "&stage=notify:s"
	early := time.Now()
	j.await("ready", "t", early, stage)

	// The wrong secret is answered with 400, and is no change's fault.
	p.exec("INSERT INTO t VALUES (1, 'a'), (2, REPEAT('é', 1000000)), (3, NULL), (4, 'crash'), (5, 'e'); INSERT INTO sound VALUES (1, 'a')")
	until := time.Now()
	in.awaitRequests(20)
	expectPhrases(t, p.notifyCommand(0, settings, "dead-letters", "s"), "No dead letter")
	expectPhrases(t, notify.Log(), "400 Bad Request; it does not accept an empty batch either")
	j.expect("waiting", "t", until, stage)
	in.locked(func() { in.secret = oldSecret })
	j.await("ready", "sound", until, stage)
	in.expectKeys("t", "1 3 5")
	j.expect("needs_operator", "t", until, stage, "tidemark notify redeliver s")
	j.expect("needs_operator", "t", until, stage+"&since="+stamp(until))
	j.expect("ready", "t", early, stage)
	awaitGauge(t, j.Service, "tidemark_quality_dead_letters", 2)
	expectPhrases(t, j.command(0, "status", p.name+".t"), "notify:s", "2; see `tidemark notify dead-letters s`")
	expectPhrases(t, p.notifyCommand(0, settings, "dead-letters", "s"), "refused: a change of "+p.name+".t", "413", "failed: a change", "500")
	expectPhrases(t, p.notifyCommand(0, settings, "dead-letters", "s", "--json"), `"after":{"id":"4","v":"crash"}`)
	page, err := notify.Get(t.Context(), "/metrics")
	must(t, err)
	expectNoWebhookSecret(t, string(page))
	must(t, p.scan(p.client(), p.namespace.DeadLetters("s"), 0, func(r *kgo.Record) error { expectNoWebhookSecret(t, string(r.Value)); return nil }))

	// With as many open as are allowed, it does not pass even a record that it cannot read.
	must(t, p.client().ProduceSync(t.Context(), &kgo.Record{Topic: p.namespace.Data(p.name), Value: []byte("junk")}).FirstErr())
	awaitFailing(t, notify)
	expectPhrases(t, p.notifyCommand(1, settings, "redeliver", "s"), "0 of 2")
	in.locked(func() { cured = true })
	expectPhrases(t, p.notifyCommand(1, settings, "redeliver", "s"), "stays open: it answered 500", "1 of 2")
	if large := in.all()[len(in.all())-1]; *large.After["v"] != strings.Repeat("é", 1000000) {
		t.Errorf("change %s was not redelivered whole", large.ID)
	}
	j.awaitReason("needs_operator", "sound", time.Now().Add(time.Minute), stage, "unreadable")
	expectPhrases(t, p.notifyCommand(1, settings, "redeliver", "s"), "stays open: the header tidemark.format", "0 of 2")
	expectPhrases(t, p.notifyCommand(1, settings, "remove", "s"), "2 open dead letters")
	p.notifyCommand(0, settings, "acknowledge", "s", "--all", "--reason", "test rows")
	if exceptions := j.await("ready", "t", time.Now(), stage).GetExceptions(); len(exceptions) != 2 || exceptions[0].GetNote() != "test rows" {
		t.Errorf("the exceptions are %v", exceptions)
	}

	must(t, notify.Stop())
	p.exec("INSERT INTO sound VALUES (2, 'b')")
	p.awaitCapture()
	p.expireTopic(p.namespace.Data(p.name))
	p.notify(settings)
	j.awaitReason("needs_operator", "sound", time.Now(), stage, "deleted from Kafka before they were read")
	expectPhrases(t, p.notifyCommand(1, settings, "redeliver", "s"), "tidemark snapshot")
}

func awaitFailing(t *testing.T, notify *testbed.Service) {
	t.Helper()
	eventually(t, func() error {
		if since, err := notify.Metric(t.Context(), "tidemark_notify_failing_since_timestamp_seconds"); err != nil || since > float64(time.Now().Unix()+1) {
			return errors.Join(err, errors.New("delivery is not failing"))
		}
		return nil
	})
}

func TestASubscriptionIsReadyOnlyForWhatItHasTaken(t *testing.T) {
	t.Parallel()
	p, in, all := newPipe(t, sharedMySQL), newInbox(t), newInbox(t)
	p.threeRows("t", "other")
	p.capture()
	j := p.quality("--max-delay", "2s")
	p.threeRows("t") // 4 to 6
	p.awaitCapture()
	const stage = "&stage=notify:s"
	before := time.Now()
	j.awaitReason("needs_operator", "t", before, stage, "no subscription named s")
	narrow := p.subscriptions(in.subscription("s", "tables: '*.t', where: \"v != 'b'\""), all.subscription("all", "start: earliest"))
	must(t, p.notify(narrow).Stop())

	// It has committed nothing, and one topic does not exist yet.
	p.threeRows("t", "other")
	p.execIn("", fmt.Sprintf("CREATE DATABASE %s_late; CREATE TABLE %[1]s_late.t (id INT PRIMARY KEY, v TEXT); INSERT INTO %[1]s_late.t VALUES (0, 'a')", p.name))
	until := time.Now()
	eventually(t, func() error { return hasPhrase(j.command(0, "incidents"), "delay in notify:s") })
	j.expect("waiting", "t", until, stage)
	first := p.notify(narrow)
	j.await("ready", "t", until, stage+"&table=@_late.t")
	in.expectKeys("t", "0 7 9")
	in.expectKeys("other", "")
	j.expect("never", "t", before, stage, "only since")
	j.expect("never", "t", until, stage+"&since="+stamp(before), "only since")
	j.expect("never", "other", until, stage, "does not take")
	j.expect("never", "*", until, stage, "does not take")
	j.await("ready", "t", before, "&stage=notify:all")
	j.await("ready", "t", until, "&stage=notify:all&table=@_late.t")
	all.expectKeys("t", "0 4 5 6 7 8 9")

	// The instance with the old settings must not pass over what the new ones take.
	wide := p.subscriptions(in.subscription("s", "where: \"v != 'b'\""))
	must(t, p.notify(wide).Stop())
	p.threeRows("other")
	awaitGauge(t, first, "tidemark_notify_stopped", 1)
	second := p.notify(wide)
	j.await("ready", "*", time.Now(), stage)
	in.expectKeys("other", "7 9")
	j.expect("never", "other", until, stage, "only since")
	j.expect("ready", "t", until, stage)

	// A filter that cannot judge neither leaks nor loses the row.
	p.exec("ALTER TABLE other RENAME COLUMN v TO w; INSERT INTO other VALUES (10, 'b')")
	awaitGauge(t, second, "tidemark_notify_stopped", 1)
	expectPhrases(t, second.Log(), "has no column v")
	j.expect("waiting", "other", time.Now(), stage)
	in.expectKeys("other", "7 9")

	expectPhrases(t, p.notifyCommand(1, wide, "remove", "all"), "it is running")
	j.await("ready", "t", time.Now().Add(2*time.Second), "&stage=capture") // so that the delay is for good
	eventually(t, func() error { return hasPhrase(j.command(0, "incidents"), "delay in notify:s") })
	p.notifyCommand(0, wide, "remove", "s")
	eventually(t, func() error { return hasPhrase(j.command(0, "incidents", "--all"), "the subscription was removed") })
	j.awaitReason("needs_operator", "t", until, stage, "no subscription named s")

	// Dead letters would be lost with the topic, so nothing earlier is vouched for.
	must(t, first.Stop())
	_, err := p.admin().DeleteTopic(t.Context(), p.namespace.DeadLetters("all"))
	must(t, err)
	j.awaitReason("needs_operator", "t", until, "&stage=notify:all", "no subscription named all")
	p.notify(narrow)
	j.awaitReason("never", "t", until, "&stage=notify:all", "only since")
}

func TestAnUnreadableRowOfAnotherTableIsNoDeadLetter(t *testing.T) {
	t.Parallel()
	p, in := newPipe(t, sharedMySQL), newInbox(t)
	p.exec("CREATE TABLE t (id INT PRIMARY KEY); CREATE TABLE other LIKE t")
	p.capture("--start", "latest", "--partitions", "1")
	p.exec("INSERT INTO other VALUES (1)")
	p.awaitCapture()
	client := p.client()
	must(t, p.scan(client, p.namespace.Data(p.name), 0, func(r *kgo.Record) error {
		return client.ProduceSync(t.Context(), &kgo.Record{Topic: r.Topic, Value: []byte("junk"), Headers: r.Headers}).FirstErr()
	}))
	settings := p.subscriptions(in.subscription("s", "start: earliest, tables: ["+p.name+".t]"))
	notify := p.notify(settings)
	p.exec("INSERT INTO t VALUES (1)")
	eventually(t, func() error {
		if len(in.all()) == 0 {
			return errors.New("nothing has come")
		}
		return nil
	})
	must(t, notify.Stop())
	expectPhrases(t, p.notifyCommand(0, settings, "dead-letters", "s"), "No dead letter")
}
