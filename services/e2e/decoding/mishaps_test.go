package decoding_test

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
)

// checkStalledReader stalls for longer than the server would wait for any other client.
func checkStalledReader(t *testing.T, m *testbed.MySQL) {
	freshLog(t, m)
	runAlone(t, m, "SET GLOBAL net_write_timeout = 1", "INSERT INTO subject.t VALUES (1, REPEAT('x', 12000000)), (2, REPEAT('y', 12000000))",
		"UPDATE subject.t SET id = 3 WHERE id = 2")
	defer runAlone(t, m, "SET GLOBAL net_write_timeout = DEFAULT")
	dump, stop := startDump(t, m, logStart)
	defer stop()
	time.Sleep(3 * time.Second)
	dumped, err := readEvents(dump)
	check(t, err)
	checkSameEvents(t, dumped, eventsOfFiles(t, logFiles(m)...))
}

// checkEncryption follows the advice that an encrypted file is given.
func checkEncryption(t *testing.T, m *testbed.MySQL) {
	freshLog(t, m)
	runAlone(t, m, "INSERT INTO subject.t VALUES (1, 'a'); INSERT INTO subject.t VALUES (2, 'b'); FLUSH BINARY LOGS; DELETE FROM subject.t")
	_, err := binlog.OpenFile(m.BinlogPath(logStart.File))
	if !errors.Is(err, binlog.ErrEncrypted) || !strings.Contains(err.Error(), "--read-from-remote-server --raw") {
		t.Fatalf("an encrypted file gave %v", err)
	}
	fetch := exec.CommandContext(t.Context(), m.BinlogProgram(), "--no-defaults", "--read-from-remote-server", "--raw",
		"--host=127.0.0.1", "--port="+strconv.Itoa(m.Port), "--user="+testbed.CaptureUser, logStart.File, "binlog.000002")
	fetch.Dir, fetch.Env = t.TempDir(), append(os.Environ(), "MYSQL_PWD="+m.CapturePassword)
	if output, err := fetch.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	events := eventsOfFiles(t, filepath.Join(fetch.Dir, logStart.File), filepath.Join(fetch.Dir, "binlog.000002"))
	dumped, err := dumpedEvents(t, m, logStart)
	check(t, err)
	checkSameEvents(t, dumped, events)
	i := slices.IndexFunc(events, func(e loggedEvent) bool { return e.Type == binlog.XIDEvent })
	dumped, err = dumpedEvents(t, m, events[i].place.Position)
	check(t, err)
	checkSameEvents(t, dumped, events[i+1:])
}

// checkCrashes tears the end off a file, and then removes a file from the index.
func checkCrashes(t *testing.T, m *testbed.MySQL) {
	freshLog(t, m)
	for id := range 3 {
		runAlone(t, m, "INSERT INTO subject.t VALUES ("+strconv.Itoa(id)+", 'a')")
		m.Kill()
		if id == 2 {
			info, err := os.Stat(m.BinlogPath("binlog.000003"))
			check(t, errors.Join(err, os.Truncate(m.BinlogPath("binlog.000003"), info.Size()-5)))
		}
		check(t, m.Restart(t.Context()))
	}
	events, err := dumpedEvents(t, m, logStart)
	// MySQL trims the file as it recovers, and MariaDB leaves it.
	if last := events[len(events)-1].place.File; m.Flavour == testbed.MariaDB && (last != "binlog.000003" || !errors.Is(err, binlog.ErrCut)) ||
		m.Flavour != testbed.MariaDB && (last != "binlog.000004" || err != nil) {
		t.Errorf("read as far as %s: %v", last, err)
	}
	m.Kill()
	index, err := os.ReadFile(m.BinlogPath("binlog.index"))
	check(t, errors.Join(err, os.WriteFile(m.BinlogPath("binlog.index"), bytes.Replace(index, []byte("./binlog.000002\n"), nil, 1), 0o600)))
	check(t, m.Restart(t.Context()))
	_, err = dumpedEvents(t, m, logStart)
	if broken, _ := errors.AsType[binlog.BreakError](err); broken.Next != "binlog.000003" {
		t.Errorf("passing over a file gave %v", err)
	}
}

func TestMatrixStallsAndCrashes(t *testing.T) {
	if !testbed.InMatrix() {
		t.Skip("slow: make matrix runs it")
	}
	m := startFlavour(t, testbed.DefaultFlavour())
	checkStalledReader(t, m)
	checkCrashes(t, m)
}

func TestMatrixEncryptedLogs(t *testing.T) {
	keys := filepath.Join(t.TempDir(), "keys")
	check(t, os.WriteFile(keys, []byte("1;"+strings.Repeat("5a", 32)+"\n"), 0o600))
	args, possible := map[testbed.Flavour][]string{
		testbed.MariaDB: {"--plugin-load-add=file_key_management", "--file-key-management-filename=" + keys, "--encrypt-binlog"},
		testbed.MySQL80: {"--early-plugin-load=keyring_file.so", "--keyring-file-data=" + keys + "-ring", "--binlog-encryption"},
	}[testbed.DefaultFlavour()]
	if !possible {
		t.Skip("options alone give a keyring only to MySQL 8.0 and MariaDB: make matrix runs those")
	}
	checkEncryption(t, startFlavour(t, testbed.DefaultFlavour(), args...))
}
