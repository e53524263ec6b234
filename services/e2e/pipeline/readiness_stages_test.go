package pipeline_test

import (
	"testing"
	"time"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
)

func TestATableIsNotReadyUntilItsSnapshotIs(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.exec(cascading("big", 2000) + cascading("given_up", 2000))
	capture := p.capture("--start", "snapshot", "--snapshot-rate", "20", "--snapshot-parallel", "3")
	j := p.quality()
	p.threeRows("fresh")
	early := time.Now()
	j.await("ready", "fresh", early, "&stage=capture")
	j.awaitReason("waiting", "big", early, "&stage=capture", " of about ")
	expectPhrases(t, j.command(0, "status"), "SNAPSHOT", p.name+".big", "running", "the first start")

	p.exec("RENAME TABLE big TO moved")
	p.requestSnapshot("given_up", &tidemarkv1.SnapshotRequest{Cancel: true})
	j.awaitReason("needs_operator", "given_up", early, "&stage=capture", "tidemark snapshot "+p.name+".given_up")
	j.Kill()
	j = p.quality()
	later := time.Now()
	j.awaitReason("needs_operator", "given_up", later, "&stage=capture&since="+stamp(later), "first snapshot was not finished")
	j.awaitReason("waiting", "moved", early, "&stage=capture", "the snapshot of "+p.name+".moved")
	j.await("ready", "big", time.Now(), "&stage=capture")

	// The rows bear a later time than the instant asked about, and are awaited all the same.
	must(t, capture.Stop())
	p.capture("--start", "snapshot")
	j.await("ready", "moved", early, "&stage=kafka")
	j.expect("waiting", "moved", early, "", "which the stage history has yet to reach")
	j.expect("waiting", "moved", early, "&stage=group:"+p.namespace.LoaderGroup(), "has yet to reach")
	p.loader()
	j.await("ready", "moved", early, "")
	p.expectQuery("SELECT uniqExact(key) FROM @.history WHERE table = 'moved' AND op = 'SNAPSHOT'", "2000")
	j.await("ready", "moved", early, "&stage=group:"+p.namespace.LoaderGroup())
	p.requestSnapshot("given_up", new(tidemarkv1.SnapshotRequest))
	j.await("ready", "given_up", early, "")
	p.expectQuery("SELECT uniqExact(key) FROM @.history WHERE table = 'given_up' AND op = 'SNAPSHOT'", "2000")

	// A redo bears only on later instants, and not at all once it is cancelled.
	beforeRedo := time.Now()
	j.await("ready", "moved", beforeRedo, "")
	p.requestSnapshot("moved", &tidemarkv1.SnapshotRequest{RowsPerSecond: 10})
	eventually(t, func() error { return hasPhrase(j.command(0, "status"), "running") })
	during := time.Now()
	j.expect("waiting", "moved", during, "", "the snapshot of")
	j.expect("ready", "moved", beforeRedo, "")
	p.requestSnapshot("moved", &tidemarkv1.SnapshotRequest{Cancel: true})
	j.await("ready", "moved", during, "")

	// A redo also removes the rows that went without a trace.
	p.exec("SET sql_log_bin = 0; DELETE FROM given_up WHERE id > 1990")
	p.requestSnapshot("given_up", new(tidemarkv1.SnapshotRequest))
	p.awaitQuery("SELECT count() FROM @.history WHERE op = 'DELETE'", "10")
	j.await("ready", "given_up", time.Now(), "")
	must(t, p.topicDiffers(p.name, "given_up"))
}

func TestTheStageMirror(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.threeRows("older") // which the stream has never had
	p.capture()
	loader, j := p.loader("--mirror", "*.older,*.t,*.late"), p.quality("--max-delay", "3s")
	p.threeRows("t", "plain")
	const stage = "&stage=mirror"
	j.await("ready", "older", time.Now(), stage)
	p.expectQuery("SELECT count() FROM @_@.older", "3")
	j.await("ready", "t", time.Now(), stage)
	p.expectQuery("SELECT count() FROM @_@.t", "3")
	j.expect("needs_operator", "plain", time.Now(), stage, "is not mirrored", "--mirror")
	expectPhrases(t, j.command(0, "status", p.name+".t"), "main    mirror")

	// The mirror cannot know whether it read history before or after the damage.
	p.query("ALTER TABLE @.history_rows UPDATE after = replaceAll(after, 'c', 'C') WHERE table = 't' AND op = 'INSERT' SETTINGS mutations_sync = 1")
	damaged := time.Now()
	j.awaitReason("needs_operator", "t", damaged, stage+"&since="+stamp(damaged), "tidemark repair")
	j.command(0, "repair")
	j.expect("ready", "t", time.Now().Add(-time.Second), "&wait=10s")
	j.awaitHealed("@.t", stage)
	p.expectQuery("SELECT count() FROM @.history WHERE table = 't' AND op = 'SNAPSHOT'", "3")
	expectPhrases(t, j.command(0, "incidents"), "tainted in mirror")

	must(t, loader.Stop())
	p.threeRows("late", "t")
	until := time.Now()
	j.awaitReason("waiting", "late", until, stage, "has yet to create the mirror")
	j.expect("waiting", "t", until, stage)
	p.loader("--mirror", "*.older,*.t,*.late")
	j.await("ready", "late", until, stage+"&table=@.t")
	p.expectQuery("SELECT (SELECT count() FROM @_@.late), count() FROM @_@.t", "3\t6")
}
