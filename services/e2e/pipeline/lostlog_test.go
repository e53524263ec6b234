package pipeline_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

// acceptGap returns the arguments that a stop's message offers.
func acceptGap(t *testing.T, log string) []string {
	t.Helper()
	offer := regexp.MustCompile(`--accept-gap \S+`).FindString(log)
	if offer == "" {
		t.Fatalf("no gap is offered in:\n%s", log)
	}
	return strings.Fields(offer)
}

func hasPhrase(text, phrase string) error {
	if !strings.Contains(text, phrase) {
		return fmt.Errorf("%q is not in:\n%s", phrase, text)
	}
	return nil
}

// archive puts compressed copies of the server's files in a folder, and returns the originals.
func (p *pipe) archive(folder string) []string {
	p.t.Helper()
	files, err := filepath.Glob(p.mysql.BinlogPath("binlog.[0-9]*[0-9]"))
	must(p.t, err)
	for _, file := range files {
		content, err := os.ReadFile(file)
		must(p.t, err)
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, _ = w.Write(content)
		must(p.t, w.Close())
		must(p.t, os.WriteFile(filepath.Join(folder, filepath.Base(file)+".gz"), packed.Bytes(), 0o600))
	}
	return files
}

func (p *pipe) awaitGSN(gsn uint64) {
	p.t.Helper()
	p.awaitCheckpoint(func(cp *tidemarkv1.Checkpoint) bool { return cp.GetGsn() >= gsn })
}

func TestLostToAPurgeAndFilledFromAnArchive(t *testing.T) {
	t.Parallel()
	for _, gtid := range []bool{false, true} {
		t.Run(fmt.Sprint("gtid=", gtid), func(t *testing.T) {
			t.Parallel()
			p, _ := stoppedAfter(t, testbed.MySQLOptions{Stock: true, GTID: gtid}, "CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
			p.loader()
			folder := t.TempDir()
			p.exec("INSERT INTO t VALUES (2); FLUSH BINARY LOGS; CREATE TABLE u (a INT); INSERT INTO u VALUES (1)")
			must(t, p.mysql.Restart(t.Context()))
			p.exec("INSERT INTO t VALUES (3); FLUSH BINARY LOGS")
			open := filepath.Base(slices.Max(p.archive(folder))) // its copy stops short
			p.exec("INSERT INTO t VALUES (4)")
			eventually(t, func() error { // MariaDB keeps a file until it has noted that recovery can do without
				p.exec("PURGE BINARY LOGS TO '" + open + "'")
				if files := p.archive(t.TempDir()); len(files) > 1 {
					return fmt.Errorf("the server still has %q", files)
				}
				return nil
			})
			p.expectStop(p.launchCapture(), "no longer has that file", "--archive", "--accept-gap")

			// A copy that is missing from the middle is no quiet jump either.
			copies, err := filepath.Glob(filepath.Join(folder, "*"))
			must(t, err)
			aside, middle := filepath.Join(t.TempDir(), "aside"), copies[len(copies)-3]
			must(t, os.Rename(middle, aside))
			p.expectStop(p.launchCapture("--archive", folder), "neither the server nor the archive has it")
			must(t, os.Rename(aside, middle))
			capture := p.capture("--archive", folder)
			p.verify()
			p.exec("INSERT INTO t VALUES (5)")
			p.verify()
			p.expectQuery("SELECT count() FROM @.history WHERE op = 'GAP'", "0")
			judge := p.quality(noHealing)
			judge.await("ready", "t", time.Now(), "")

			// Without copies, the hole is recorded, and nothing in it is ready.
			must(t, capture.Stop())
			p.exec("INSERT INTO t VALUES (6); ALTER TABLE t RENAME COLUMN id TO n")
			inside := time.Now()
			must(t, p.mysql.PurgeLogs(t.Context()))
			p.exec("INSERT INTO t VALUES (7)")
			accept := acceptGap(t, p.expectStop(p.launchCapture(), "no longer has that file"))
			must(t, p.capture(accept...).Stop())
			p.exec("INSERT INTO t VALUES (8)")
			p.capture(accept...)
			must(t, p.gather().check())
			p.expectQuery("SELECT op, after FROM @.history WHERE gsn > 8 ORDER BY gsn", "GAP\t\nINSERT\t{\"n\":\"7\"}\nINSERT\t{\"n\":\"8\"}")
			judge.await("needs_operator", "t", inside, "")
		})
	}
}

func TestLostToAReset(t *testing.T) {
	t.Parallel()
	p, cp := stoppedAfter(t, testbed.MySQLOptions{GTID: true, Stock: true}, "CREATE TABLE t (id INT PRIMARY KEY, v INT); FLUSH BINARY LOGS; INSERT INTO t VALUES (1, 1)")
	time.Sleep(time.Second) // MariaDB's times are whole seconds
	must(t, p.mysql.ResetLogs(t.Context()))
	p.expectStop(p.launchCapture(), "no longer has that file")
	p.exec("UPDATE t SET v = 2; FLUSH BINARY LOGS")
	p.expectStop(p.launchCapture(), "not the log that the checkpoint")
	p.exec("UPDATE t SET v = 3; UPDATE t SET v = 4; UPDATE t SET v = 5")
	accept := acceptGap(t, p.expectStop(p.launchCapture(), "not the log that the checkpoint"))
	report, code := runCommand(t, nil, append([]string{"check"}, p.captureArgs()...)...)
	if expectPhrases(t, report, strings.Join(accept, " ")); code != 1 {
		t.Errorf("check exited with %d", code)
	}
	capture := p.capture(accept...)
	p.loader()
	p.awaitGSN(7)
	p.verify()
	p.expectQuery("SELECT gsn FROM @.history WHERE op = 'GAP'", "3")

	// The last resort begins a new epoch, and the flag does nothing more after that.
	must(t, capture.Stop())
	abandon := []string{"--abandon-epoch", fmt.Sprint(cp.GetEpoch())}
	p.exec("UPDATE t SET v = 6")
	must(t, p.capture(abandon...).Stop())
	p.exec("UPDATE t SET v = 7")
	p.capture(abandon...)
	must(t, p.gather().check())
	p.expectQuery(fmt.Sprintf("SELECT gsn, op, after FROM @.history WHERE epoch > %d ORDER BY gsn", cp.GetEpoch()), "1\tGAP\t\n"+`2	UPDATE	{"id":"1","v":"7"}`)
}

// Files are compressed behind the server's back. It then numbers its files from
// 1 again, and the row that it writes meanwhile is in no file at all.
func TestLostToReusedFileNumbers(t *testing.T) {
	t.Parallel()
	for _, state := range []string{"stopped", "lagging", "running"} {
		t.Run(state, func(t *testing.T) {
			t.Parallel()
			p := newPipe(t, ownMySQL(t, testbed.MySQLOptions{Stock: true}))
			if p.mysql.Flavour == testbed.MariaDB {
				t.Skip("MariaDB never numbers a file below the last one that it opened")
			}
			capture := p.capture()
			p.loader()
			judge := p.quality(noHealing)
			p.exec("CREATE TABLE t (v INT); INSERT INTO t VALUES (1)")
			judge.await("ready", "t", time.Now(), "")
			switch state {
			case "stopped":
				must(t, capture.Stop())
			case "lagging":
				p.stall(capture)
			}
			p.exec("FLUSH BINARY LOGS; INSERT INTO t VALUES (2); FLUSH BINARY LOGS; INSERT INTO t VALUES (3)")
			folder := t.TempDir()
			for _, file := range p.archive(folder) {
				must(t, os.Remove(file))
			}
			p.exec("INSERT INTO t VALUES (4); FLUSH BINARY LOGS; INSERT INTO t VALUES (5); FLUSH BINARY LOGS; INSERT INTO t VALUES (6)")
			after := time.Now()
			if state == "lagging" {
				must(t, capture.Signal(syscall.SIGCONT))
			}
			if state != "stopped" {
				p.expectStop(capture, "numbers")
			}
			p.expectStop(p.launchCapture(), "file numbers were reused")
			judge.expect("waiting", "t", after, "&wait=1s")

			// With the index mended, the copies give what they have, and the rest is a gap.
			must(t, p.mysql.Stop())
			index, err := os.ReadFile(p.mysql.BinlogPath("binlog.index"))
			must(t, err)
			lines := slices.Collect(strings.Lines(string(index)))
			must(t, os.WriteFile(p.mysql.BinlogPath("binlog.index"), []byte(strings.Join(lines[len(lines)-2:], "")), 0o600))
			must(t, p.mysql.Restart(t.Context()))
			p.capture(acceptGap(t, p.expectStop(p.launchCapture("--archive", folder)))...)
			p.awaitQuery("SELECT count() FROM @.history WHERE after = '{\"v\":\"6\"}'", "1")
			e := p.gather()
			must(t, e.check())
			// Only a reader that had the file open can have seen the fourth row.
			if got := strings.Replace(e.trail(p.name), "INSERT t {v:4}, ", "", 1); got != "DDL t, INSERT t {v:1}, INSERT t {v:2}, INSERT t {v:3}, INSERT t {v:5}, INSERT t {v:6}" {
				t.Errorf("the changes are %s", got)
			}
			judge.await("needs_operator", "t", after, "")
		})
	}
}

// stall leaves capture, and the server's thread that feeds it, in the present file.
func (p *pipe) stall(capture *testbed.Service) {
	p.t.Helper()
	must(p.t, capture.Signal(syscall.SIGSTOP))
	p.exec("CREATE DATABASE other; CREATE TABLE other.t (id INT, v MEDIUMTEXT); USE other; " + megabytes(1, 40))
}

func TestLostToAResetUnderALaggingReader(t *testing.T) {
	t.Parallel()
	p := newPipe(t, ownMySQL(t, testbed.MySQLOptions{Stock: true}))
	capture := p.capture()
	p.stall(capture)
	p.exec("CREATE TABLE t (v INT); FLUSH BINARY LOGS; INSERT INTO t VALUES (1)")
	must(t, p.mysql.ResetLogs(t.Context()))
	p.exec("INSERT INTO t VALUES (2); FLUSH BINARY LOGS; INSERT INTO t VALUES (3)")
	must(t, capture.Signal(syscall.SIGCONT))
	p.expectStop(capture, "it was reset", "--accept-gap")
	if got := slices.IndexFunc(p.published(), func(m published) bool { return m.Data != nil }); got >= 0 {
		t.Errorf("a row from beyond the hole was published: %v", p.published()[got])
	}
}

func TestATornEndOfMariaDBsLogIsNoLoss(t *testing.T) {
	t.Parallel()
	p := newPipe(t, ownMySQL(t, testbed.MySQLOptions{Flavour: testbed.MariaDB, Stock: true}))
	must(t, p.capture().Stop())
	// The transaction that is torn, inside an event and then between two, changes no captured table.
	p.exec("CREATE TABLE t (v INT); CREATE DATABASE other; CREATE TABLE other.t (v INT)")
	const xidEventSize = 31
	for _, cut := range []int64{xidEventSize + 5, xidEventSize} {
		p.exec("INSERT INTO t VALUES (1); INSERT INTO other.t VALUES (1)")
		end, err := p.mysql.LogEnd(t.Context())
		must(t, err)
		p.mysql.Kill()
		must(t, os.Truncate(p.mysql.BinlogPath(end.File), int64(end.Offset)-cut))
		must(t, p.mysql.Restart(t.Context()))
	}
	p.exec("INSERT INTO t VALUES (2)")
	p.capture()
	p.loader()
	p.verify().expectTrail(t, p.name, "DDL t, INSERT t {v:1}, INSERT t {v:1}, INSERT t {v:2}")
}

func TestLostToDamageInsideAFile(t *testing.T) {
	t.Parallel()
	p, cp := stoppedAfter(t, testbed.MySQLOptions{Stock: true}, "CREATE TABLE t (v TEXT); INSERT INTO t VALUES ('1')")
	p.exec("INSERT INTO t VALUES ('2'); INSERT INTO t VALUES (CONCAT('to be ', 'damaged')); INSERT INTO t VALUES ('4')")
	path := p.mysql.BinlogPath(cp.GetLog().GetFile())
	content, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, bytes.Replace(content, []byte("to be damaged"), []byte("it is damaged"), 1), 0o600))
	accept := acceptGap(t, p.expectStop(p.launchCapture(), "checksum is wrong", cp.GetLog().GetFile()))
	p.expectStop(p.launchCapture(accept...), "FLUSH BINARY LOGS")
	p.exec("FLUSH BINARY LOGS; INSERT INTO t VALUES ('5')")
	p.capture(accept...)
	p.loader()
	e := p.gather()
	must(t, e.check())
	e.expectTrail(t, p.name, "DDL t, INSERT t {v:1}, INSERT t {v:2}, INSERT t {v:5}")
	p.expectQuery("SELECT gsn FROM @.history WHERE op = 'GAP'", "4")
}

func TestLostToNothingWhenGTIDsAreTurnedOnOrAReadFileIsPurged(t *testing.T) {
	inMatrixOn(t, testbed.MySQL84)
	p, _ := stoppedAfter(t, testbed.MySQLOptions{Stock: true}, "CREATE TABLE t (v INT); INSERT INTO t VALUES (1)")
	must(t, p.mysql.Restart(t.Context(), "--gtid-mode=ON", "--enforce-gtid-consistency=ON"))
	capture := p.capture()
	p.exec("INSERT INTO t VALUES (2)")
	p.awaitCapture()
	must(t, capture.Stop())
	must(t, p.mysql.PurgeLogs(t.Context()))
	p.exec("INSERT INTO t VALUES (3)")
	p.capture()
	p.expectValues("1 2 3")
}

func TestLostToAResetWithNamesakes(t *testing.T) {
	inMatrixOn(t, testbed.MySQL84)
	p := newPipe(t, ownMySQL(t, testbed.MySQLOptions{Stock: true}))
	must(t, p.mysql.ResetLogs(t.Context()))
	capture := p.capture()
	p.exec("CREATE TABLE t (v INT); INSERT INTO t VALUES (1); INSERT INTO t VALUES (2); INSERT INTO t VALUES (3)")
	epoch := last(p.awaitCapture()).GetEpoch()
	must(t, capture.Stop())
	archive := []string{"--archive", t.TempDir()}
	p.archive(archive[1])
	time.Sleep(time.Second) // for files of another age
	must(t, p.mysql.ResetLogs(t.Context()))
	p.exec("INSERT INTO t VALUES (4); FLUSH BINARY LOGS; INSERT INTO t VALUES (5)")
	capture = p.capture(acceptGap(t, p.expectStop(p.launchCapture()))...)
	p.expectValues("1 2 3 4 5")

	// The old log's copy is not taken for the new one's file.
	must(t, capture.Stop())
	must(t, p.mysql.ResetLogs(t.Context()))
	p.capture(append(archive, "--abandon-epoch", fmt.Sprint(epoch))...)
	p.awaitCapture()
	if got := slices.DeleteFunc(p.published(), func(m published) bool { return m.Tidemark.Epoch == epoch }); len(got) != 1 || got[0].Data != nil {
		t.Errorf("the new epoch has %v", got)
	}
}

func TestLostBeforeAnyTransactionReplaysNothingOlder(t *testing.T) {
	inMatrixOn(t, testbed.MySQL84)
	p, other := newPipe(t, ownMySQL(t, testbed.MySQLOptions{Stock: true})), ownMySQL(t, testbed.MySQLOptions{Stock: true})
	runOn(t, other, fmt.Sprintf("CREATE DATABASE %[1]s; CREATE TABLE %[1]s.t (v INT); INSERT INTO %[1]s.t VALUES (1)", p.name))
	must(t, p.capture().Stop())
	p.mysql = other
	p.exec("INSERT INTO t VALUES (2)")
	p.capture(acceptGap(t, p.expectStop(p.launchCapture()))...)
	p.awaitGSN(2)
	p.expectValues("2")
}
