package pipeline_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

func TestUnloggedCasesHealThemselves(t *testing.T) {
	t.Parallel()
	for _, stage := range []string{"history", "mirror"} {
		t.Run(stage, func(t *testing.T) {
			t.Parallel()
			p := newPipe(t, ownMySQL(t, testbed.MySQLOptions{Stock: true, GTID: stage == "mirror"}))
			p.capture("--start", "snapshot")
			if stage == "mirror" {
				p.loader("--mirror", "*.*")
			} else {
				p.loader()
			}
			j, cases := p.quality(), loadCases(t, "unlogged")
			maps.DeleteFunc(cases, func(name string, _ oracle.Case) bool {
				return slices.Contains(unsupportedCases[p.mysql.Flavour], name)
			})
			// A statement has every table read again, which would hide the others' faults.
			const wide = "statement-format"
			for _, names := range [][]string{slices.DeleteFunc(slices.Sorted(maps.Keys(cases)), func(name string) bool { return name == wide }), {wide}} {
				for _, name := range names {
					p.runCase(cases[name])
				}
				j.awaitHealed("@_*.*", "&stage="+stage)
				for _, name := range names {
					database := p.caseDatabase(name)
					if stage == "mirror" {
						p.expectMirrorCells(database, cases[name].Want)
					}
					differs := func() error {
						if diff := oracle.Diff(cases[name].Want, p.upserted(database)); diff != "" {
							return fmt.Errorf("the topic of %s differs:\n%s", name, diff)
						}
						return nil
					}
					// What was logged in part is ready before it is read again.
					if strings.HasSuffix(name, "row-image") {
						eventually(t, differs)
					}
					must(t, differs())
				}
				if len(names) > 1 {
					p.expectQuery("SELECT key FROM @.history WHERE op = 'SNAPSHOT' AND database LIKE '%row_image' ORDER BY database, key", "[\"1\"]\n[\"2\"]\n[\"1\"]")
					p.expectQuery("SELECT count() FROM @.history WHERE op = 'SNAPSHOT' AND (table = 'parent' OR database LIKE '%json%')", "0")
				}
			}
			must(t, p.gather().check())
		})
	}
}

// expectMirrorCells compares mirrors whose types ClickHouse prints as MySQL does.
func (p *pipe) expectMirrorCells(database string, want map[string][]oracle.Row) {
	p.t.Helper()
	for table, rows := range want {
		columns := slices.Sorted(maps.Keys(rows[0]))
		var lines []string
		for _, row := range rows {
			var cells []string
			for _, column := range columns {
				if cells = append(cells, `\N`); row[column] != nil {
					cells[len(cells)-1] = *row[column]
				}
			}
			lines = append(lines, strings.Join(cells, "\t"))
		}
		p.expectQuery(fmt.Sprintf("SELECT %s FROM @_%s.%s ORDER BY id", strings.Join(columns, ", "), database, table), strings.Join(lines, "\n"))
	}
}

func TestHealingSaysWhatStaysUnproved(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.capture("--shards", "auto")
	loader, j := p.loader(), p.quality()
	p.exec(cascading("t_0", 20) + "CREATE TABLE t_1 (id INT PRIMARY KEY, p INT, v VARCHAR(200)); INSERT INTO t_1 VALUES (1, 1, 'kept')")
	before := time.Now()
	j.await("ready", "t", before, "")

	// Without the loader the gone rows cannot be named, so the healing stands still half way.
	must(t, loader.Stop())
	p.exec("DELETE FROM parent WHERE id = 1")
	inside := time.Now()
	j.awaitReason("waiting", "t", inside, "&stage=capture", "the rows that are gone are being removed")
	j.expect("waiting", "t", time.Now(), "&stage=capture&since="+stamp(inside))
	j.expect("ready", "t", before, "")
	awaitGauge(t, j.Service, "tidemark_quality_healing_incidents", 1)
	expectPhrases(t, j.command(0, "status"), p.name+".t_0", "removing", "healing incident")
	held := j.cursor()

	p.loader()
	answer := j.awaitHealed("@.t", "")
	must(t, p.topicDiffers(p.name))
	p.expectQuery("SELECT op, shard_table, count() FROM @.history WHERE table = 't' AND op IN ('SNAPSHOT', 'DELETE') GROUP BY ALL ORDER BY op", "DELETE\tt_0\t2\nSNAPSHOT\tt_0\t18")
	p.expectQuery("SELECT before FROM @.history WHERE op = 'DELETE' AND table = 't' AND key = '[\"1\"]'", `{"id":"1","p":"1","v":"a/\\"\\\\1"}`)
	if answer.GetUnprovedCount() != 1 || len(answer.GetExceptions()) > 0 || held.GetUnfinishedSnapshots() != 1 {
		t.Fatalf("the cursor was %v, and the answer is %v", held, answer)
	}
	stretch := answer.GetUnproved()[0]
	first, healed := stretch.GetFirstTime().AsTime(), stretch.GetHealedTime().AsTime()
	p.expectQuery(fmt.Sprintf("SELECT toUnixTimestamp64Micro(minIf(time, op = 'STATEMENT')) = %d, toUnixTimestamp64Micro(max(time)) <= %d FROM @.history", first.UnixMicro(), healed.UnixMicro()), "1\t1")
	eventually(t, func() error { return hasPhrase(j.command(0, "incidents"), "healed: unlogged") })

	j.Kill()
	j = p.quality()
	j.await("ready", "t", healed, "")
	j.expect("ready", "t", first.Add(-time.Microsecond), "")
	j.expect("needs_operator", "t", first, "", "stay unproved")
	j.expect("needs_operator", "t", healed.Add(-time.Microsecond), "", "stay unproved")
	if later := j.await("ready", "t", time.Now(), "&since="+stamp(healed)); later.GetUnprovedCount() != 0 || j.cursor().GetHeldBy() != "" {
		t.Errorf("after the healing the answer is %v and the cursor %v", later, j.cursor())
	}
	j.command(0, "incidents", "acknowledge", stretch.GetIncident(), "--reason", "close enough")
	if answer := j.await("ready", "t", inside, ""); len(answer.GetExceptions()) != 1 {
		t.Errorf("the answer is %v", answer)
	}
	if done := p.snapshotsDone(); len(done) != 1 || len(done["t_0"]) != 1 {
		t.Errorf("one cascade gave the snapshots %v", done)
	}
}

func TestHealingWithTwoReplicasAndKills(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.capture()
	p.loader()
	judges := []*judge{p.quality(), p.quality()}
	p.exec(cascading("child", 14_000))
	judges[0].await("ready", "child", time.Now(), "")
	const counts = "SELECT countIf(op = 'SNAPSHOT'), countIf(op = 'DELETE') FROM @.history WHERE table = 'child'"

	p.exec("DELETE FROM parent WHERE id < 4")
	for _, j := range judges {
		j.awaitHealed("@.child", "")
		p.expectQuery(counts, "8400\t5600")
	}

	// Every replica dies once the snapshot is asked for, and again once the first rows are removed.
	before := last(p.awaitCapture()).GetGsn()
	p.exec("DELETE FROM parent WHERE id < 8")
	for _, reached := range []func(*tidemarkv1.SnapshotAnswer) bool{
		func(a *tidemarkv1.SnapshotAnswer) bool { return strings.Contains(a.GetRequest(), "snapshot") },
		func(a *tidemarkv1.SnapshotAnswer) bool { return a.GetDeleted() > 0 },
	} {
		eventually(t, func() error {
			entries, err := p.ledger()
			var seen int
			for _, e := range entries {
				seen += len(slices.DeleteFunc(e.GetAnswers(), func(a *tidemarkv1.SnapshotAnswer) bool { return !reached(a) || a.GetGsn() <= before }))
			}
			if err == nil && seen == 0 {
				return errors.New("the healing has not come so far")
			}
			return err
		})
		for n, j := range judges {
			j.Kill()
			judges[n] = p.launchQuality(nil)
		}
	}
	for _, j := range judges {
		j.awaitHealed("@.child", "")
		p.expectQuery(counts, "11200\t11200")
	}
	must(t, p.topicDiffers(p.name))
}

func TestATableThatKeepsCascadingRestsAndAdvances(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.capture()
	p.loader()
	j := p.quality()
	p.exec(cascading("child", 20) + cascading("ignored", 20))
	j.await("ready", "*", time.Now(), "")
	expectPhrases(t, j.command(1, "incidents", "acknowledge", "--table", p.name+".typo", "--standing", "--reason", "x"), "no source captures")
	expectPhrases(t, j.command(1, "incidents", "acknowledge", "--table", p.name+".child", "--reason", "x"), "--standing")
	expectPhrases(t, j.command(1, "incidents", "acknowledge", "--table", p.name+".child", "--standing"), "reason")
	j.command(0, "incidents", "acknowledge", "--table", p.name+".ign*", "--standing", "--reason", "jobs join with the parent")
	j.command(0, "incidents", "acknowledge", "--table", p.name+".child", "--standing", "--after-healing", "--reason", "soon enough")

	stop, stopped := make(chan struct{}), make(chan error)
	go func() {
		for {
			_, err := p.mysql.DB.ExecContext(t.Context(), "UPDATE "+p.name+".parent SET id = id + 10 WHERE id % 10 = 5")
			select {
			case <-stop:
			case <-time.After(50 * time.Millisecond):
				if err == nil {
					continue
				}
			}
			stopped <- err
			return
		}
	}()
	for range 2 {
		time.Sleep(200 * time.Millisecond)
		until, moved := time.Now(), 0
		must(t, p.mysql.DB.QueryRowContext(t.Context(), "SELECT p - 10 FROM "+p.name+".child WHERE id = 5").Scan(&moved))
		if answer := j.await("ready", "child", until, ""); len(answer.GetExceptions()) != 1 || answer.GetExceptions()[0].GetNote() != "soon enough" {
			t.Errorf("the answer is %v", answer)
		}
		p.expectQuery(fmt.Sprintf("SELECT max(toInt64(JSONExtractString(after, 'p'))) >= %d FROM @.history WHERE table = 'child' AND op = 'SNAPSHOT'", moved), "1")
	}
	close(stop)
	must(t, <-stopped)
	j.awaitHealed("@.child", "")
	done := p.snapshotsDone()
	for n := 1; n < len(done["child"]); n++ {
		if rest := done["child"][n].GetBeginTime() - done["child"][n-1].GetEndTime(); rest < 500_000 {
			t.Errorf("the table rested for %d µs", rest)
		}
	}
	if answer := j.await("ready", "ignored", time.Now(), ""); len(answer.GetExceptions()) != 1 || len(done["ignored"]) > 0 {
		t.Errorf("under a standing acknowledgement the answer is %v, and the snapshots are %v", answer, done["ignored"])
	}

	expectPhrases(t, p.quality().command(0, "incidents"), p.name+".ign* are acknowledged as they come", "jobs join with the parent", "once healed")
	j.command(0, "incidents", "unacknowledge", "--table", p.name+".ign*")
	j.command(1, "incidents", "unacknowledge", "--table", p.name+".ign*")
	p.exec("DELETE FROM parent WHERE id = 1")
	j.awaitHealed("@.*", "")
	must(t, p.topicDiffers(p.name))
}

func TestGapsHealThemselves(t *testing.T) {
	t.Parallel()
	p := newPipe(t, ownMySQL(t, testbed.MySQLOptions{Stock: true}))
	p.threeRows("old")
	capture := p.capture("--start", "snapshot")
	p.loader("--mirror", "*.old,*.*dropped*")
	j := p.quality()
	p.threeRows("t", "dropped", "dropped_before")
	p.exec("DROP TABLE dropped_before")
	j.await("ready", "*", time.Now(), "")
	// No standing acknowledgement covers a gap.
	j.command(0, "incidents", "acknowledge", "--table", "*.*", "--standing", "--reason", "all is well")

	must(t, capture.Stop())
	p.exec("DELETE FROM t WHERE id = 1; UPDATE old SET v = 'missed' WHERE id = 2; DROP TABLE dropped")
	p.threeRows("born")
	inside := time.Now()
	must(t, p.mysql.PurgeLogs(t.Context()))
	capture = p.capture(acceptGap(t, p.expectStop(p.launchCapture(), "no longer has that file"))...)
	j.awaitHealed("@.*", "")
	must(t, p.topicDiffers(p.name, "old", "t", "born"))
	j.expect("needs_operator", "t", inside, "", "stay unproved")
	j.awaitHealed("@.old&table=@.dropped_before", "&stage=mirror")
	p.expectQuery("SELECT v FROM @_@.old ORDER BY id", "a\nmissed\nc")
	holdsRows := func() bool {
		return p.query("EXISTS @_@.dropped") == "1" && p.query("SELECT count() FROM @_@.dropped") != "0"
	}
	if answer, err := j.ask("dropped", time.Now(), "&stage=mirror&wait=1s"); err != nil || answer.GetReady() && holdsRows() {
		t.Errorf("a mirror that holds a dropped table gets %v, %v", answer, err)
	}

	// The rows that are gone from a new epoch were last seen in the one before.
	epoch := last(p.awaitCapture()).GetEpoch()
	must(t, capture.Stop())
	p.exec("DELETE FROM old WHERE id = 3; DELETE FROM born")
	p.capture("--abandon-epoch", fmt.Sprint(epoch))
	j.awaitHealed("@.*", "")
	must(t, p.topicDiffers(p.name, "old", "t", "born"))
	if j.awaitHealed("@.dropped", "&stage=mirror"); holdsRows() {
		t.Error("the mirror still holds a dropped table")
	}
}

func TestGoneRowsAreFollowedThroughDDL(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.capture()
	p.loader()
	var script string
	for _, table := range []string{"moved", "rekeyed", "emptied", "remade", "sparse", "dropped", "`a'b\\?`"} {
		script += cascading(table, 2)
	}
	p.exec(script + `ALTER TABLE moved RENAME COLUMN id TO n, ADD extra INT DEFAULT 7;
		ALTER TABLE rekeyed DROP PRIMARY KEY, ADD PRIMARY KEY (v);
		TRUNCATE emptied; INSERT INTO emptied VALUES (3, 1, 'x'); DROP TABLE remade;` + cascading("remade", 1) + `
		SET binlog_row_image = 'MINIMAL'; UPDATE sparse SET v = 'y' WHERE id = 1; SET binlog_row_image = 'FULL';
		CREATE TABLE keyless (p INT, FOREIGN KEY (p) REFERENCES parent (id) ON DELETE CASCADE); INSERT INTO keyless VALUES (1), (2), (2);
		DELETE FROM parent WHERE id = 1; RENAME TABLE moved TO arrived; DROP TABLE dropped`)
	j := p.quality()
	j.awaitHealed("@.*", "")
	p.expectQuery("SELECT table, key, replaceAll(replaceRegexpAll(before, 'a/.{4}', ''), '\"', '') FROM @.history WHERE op = 'DELETE' AND table NOT IN ('parent', 'rekeyed') ORDER BY table FORMAT TSVRaw",
		`a'b\?	["1"]	{id:1,p:1,v:1}
arrived	["1"]	{n:1,p:1,v:1,extra:7}
emptied	["3"]	{id:3,p:1,v:x}
remade	["1"]	{id:1,p:1,v:1}
sparse	["1"]	{id:1,v:y}`)
	p.expectQuery("SELECT op, JSONExtractString(key, 1) FROM @.history WHERE table = 'rekeyed' AND op IN ('SNAPSHOT', 'DELETE') ORDER BY gsn FORMAT TSVRaw", "SNAPSHOT\ta/\"\\2\nDELETE\ta/\"\\1")
	p.expectQuery("SELECT op, after FROM @.history WHERE table = 'keyless' AND op IN ('SNAPSHOT', 'TRUNCATE') ORDER BY gsn", "TRUNCATE\t\nSNAPSHOT\t{\"p\":\"2\"}\nSNAPSHOT\t{\"p\":\"2\"}")
}

func TestRowsThatHistoryHasForgottenAreNotCalledHealed(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.capture()
	p.loader("--table-retention", "*.bare=4s,*.mirrored=4s", "--mirror", "*.mirrored")
	j := p.quality()
	p.exec(cascading("bare", 3) + cascading("mirrored", 3))
	written := time.UnixMicro(p.gather().history[11].Micros)
	j.await("ready", "mirrored", written, "&stage=mirror")
	j.await("never", "bare", written, "")
	p.query("DELETE FROM @.history_rows WHERE table IN ('bare', 'mirrored')") // as a merge will

	p.exec("DELETE FROM parent WHERE id = 1")
	j.awaitHealed("@.mirrored", "&stage=mirror")
	p.expectQuery("SELECT id FROM @_@.mirrored ORDER BY id", "2\n3")
	must(t, p.topicDiffers(p.name, "mirrored"))
	answer := j.awaitReason("needs_operator", "bare", time.Now(), "&stage=kafka", "older rows that are gone cannot be named")
	eventually(t, func() error { return hasPhrase(j.command(0, "incidents"), "note: it is healed only in part") })
	if i := answer.GetIncidents()[0]; i.GetState() != "open" || j.cursor().GetHeldBy() != i.GetId() || p.topicDiffers(p.name, "bare") == nil || len(p.snapshotsDone()["bare"]) != 1 {
		t.Errorf("the incident is %v", i)
	}
}

func TestAlwaysMinimalImagesKeepBecomingReady(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.capture()
	p.loader("--mirror", "*.*")
	const minimal = "SET binlog_row_image = 'MINIMAL';"
	p.exec(`CREATE TABLE t (id INT PRIMARY KEY, n INT DEFAULT 7, v TEXT); CREATE TABLE u LIKE t; CREATE TABLE keyless (id INT, n INT DEFAULT 7);
		INSERT INTO u VALUES (1, 1, 'kept');` + minimal + "UPDATE u SET n = 2; INSERT INTO t (id) VALUES (0)")

	// Without healing, only the mirror that lacks a value is withheld.
	j, until := p.quality(noHealing), time.Now()
	j.awaitReason("needs_operator", "t", until, "&stage=mirror", "tidemark snapshot "+p.name+".t")
	j.await("ready", "u", until, "&stage=mirror")
	j.expect("ready", "t", until, "")
	j.Kill()

	j = p.quality()
	for round := 1; round <= 3; round++ {
		p.exec(minimal + fmt.Sprintf("INSERT INTO t (id) VALUES (%d); INSERT INTO keyless (id) VALUES (%[1]d)", round))
		j.await("ready", "t", time.Now(), "&stage=mirror")
		p.expectQuery("SELECT count(), sum(n) FROM @_@.t", fmt.Sprintf("%d\t%d", round+1, 7*(round+1)))
	}
	j.await("ready", "keyless", time.Now(), "&stage=mirror")
	p.expectQuery("SELECT count(), sum(n) FROM @_@.keyless", "3\t21")
}
