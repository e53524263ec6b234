package servers_test

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

// threeFiles starts a server that has rows 1, 2 and 3 in a file each.
func threeFiles(t *testing.T) *bench {
	b := start(t, testbed.MySQLOptions{Stock: true, GTID: true})
	b.exec(`CREATE DATABASE d; CREATE TABLE d.t (v INT); INSERT INTO d.t VALUES (1); FLUSH BINARY LOGS;
		INSERT INTO d.t VALUES (2); FLUSH BINARY LOGS; INSERT INTO d.t VALUES (3)`)
	return b
}

func (b *bench) moveAway(names ...string) {
	for _, name := range names {
		must(b.t, os.Rename(b.BinlogPath(name), b.BinlogPath(name+".gz")))
	}
}

// expectRows reads the whole log over the wire with the server's own mysqlbinlog.
func (b *bench) expectRows(want ...string) {
	b.t.Helper()
	files, err := b.connect().Files()
	must(b.t, err)
	output, err := exec.CommandContext(b.t.Context(), b.BinlogProgram(), b.ClientCommand()[1], "--loose-get-server-public-key",
		"--read-from-remote-server", "--to-last-log", "--verbose", files[0].Name).CombinedOutput()
	var got []string
	for _, match := range regexp.MustCompile(`@1=(\d+)`).FindAllSubmatch(output, -1) {
		got = append(got, string(match[1]))
	}
	if err != nil || !slices.Equal(got, want) {
		b.t.Errorf("the log has the rows %v, want %v: %v\n%.500s", got, want, err, output)
	}
}

func TestMatrixZeroLengthEntriesAndTheirRemedies(t *testing.T) {
	t.Parallel()
	b := threeFiles(t)
	b.moveAway("binlog.000002")
	b.expect("warn: ...zero-length...binlog.000002. Fix: put the files back")
	must(t, os.Rename(b.BinlogPath("binlog.000002.gz"), b.BinlogPath("binlog.000002")))
	b.expect()
	b.expectRows("1", "2", "3")

	must(t, b.Restart(t.Context())) // until then MariaDB may keep old files for crash recovery
	b.moveAway("binlog.000002")
	b.cure("warn: ...zero-length...PURGE BINARY LOGS TO 'binlog.000003';")
	b.expectRows("3")
}

func TestMatrixReusedNumbersAndTheirRemedy(t *testing.T) {
	t.Parallel()
	b := threeFiles(t)
	b.moveAway("binlog.000001", "binlog.000002", "binlog.000003")
	b.exec("INSERT INTO d.t VALUES (4); FLUSH BINARY LOGS; INSERT INTO d.t VALUES (5); FLUSH BINARY LOGS; INSERT INTO d.t VALUES (6)")
	if b.Flavour == testbed.MariaDB { // it remembers its last number
		must(t, b.Restart(t.Context()))
		b.cure("warn: ...zero-length...PURGE BINARY LOGS TO 'binlog.000004';")
		b.expectRows("5", "6")
		return
	}
	b.expectRows("5", "6") // and no error
	found := b.expect("fail: ...duplicate entries (binlog.000001, binlog.000002)", "warn: ...zero-length...binlog.000003")

	lines, err := strconv.Atoi(regexp.MustCompile(`delete the first (\d+) lines`).FindStringSubmatch(found[0].Fix)[1])
	must(t, err)
	must(t, b.Stop())
	must(t, os.WriteFile(b.BinlogPath("binlog.index"), []byte(strings.Join(b.indexLines()[lines:], "")), 0o600))
	must(t, b.Restart(t.Context()))
	b.exec("INSERT INTO d.t VALUES (7)")
	b.expect()
	b.expectRows("5", "6", "7")
}
