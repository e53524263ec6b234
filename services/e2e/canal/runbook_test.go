package canal_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

const noDatabaseHash = "canal-database-hash: false"

// move is one consumer's, from a Canal that stopped in or just after transaction 10.
type move struct {
	name  string
	mysql *testbed.MySQL
	gtid  bool
	// session is run before the first transaction, and ddl after the tenth.
	session, ddl string
	// Canal delivers stallAfter events from the one with the text stallAt on.
	stallAt    string
	stallAfter int
	// repeated is what must come twice. It is not known of a Canal that never stalled.
	repeated []string
	// cursor makes the setting from the destination's folder. The default is its meta.dat.
	cursor func(t *testing.T, dir string) string

	*destination
	writer      *writer
	stopWriting func() error
}

func moves() []*move {
	const compress = "SET binlog_transaction_compression = ON"
	return []*move{
		{name: "inside", mysql: stock, stallAt: "(10b)", repeated: []string{"INSERT (10a)"}},
		{name: "committed", mysql: stock, stallAt: "(10c)", stallAfter: 2, cursor: func(_ *testing.T, dir string) string {
			return "canal:" + filepath.Join(dir, "zookeeper")
		}},
		{name: "myisam", mysql: stock, session: "ALTER TABLE t ENGINE = MyISAM", stallAt: "(10c)", stallAfter: 2},
		{name: "altered", mysql: stock, ddl: "ALTER TABLE t ADD INDEX stall_here (note)", stallAt: "stall_here", stallAfter: 1, repeated: []string{"CINDEX"}},
		{name: "compressed", mysql: stock, session: compress, stallAt: "(10c)", stallAfter: 2, repeated: []string{"INSERT (10a)", "UPDATE (10b)", "UPDATE (10c)"}},
		{name: "running", mysql: stock},
		{name: "gtids", mysql: withGTIDs, gtid: true, stallAt: "(10c)", repeated: []string{"INSERT (10a)", "UPDATE (10b)"}},
		{name: "elsewhere", mysql: withGTIDs, gtid: true, stallAt: "(10b)", repeated: []string{"INSERT (10a)"}, cursor: func(t *testing.T, dir string) string {
			// As if Canal had read another server of the same set, whose files have other names.
			return "canal:" + strings.ReplaceAll(string(readFile(t, dir, "meta.dat")), "binlog.0", "other.0")
		}},
	}
}

func readFile(t *testing.T, path ...string) []byte {
	text, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return text
}

// begin writes the first transactions, and leaves the writer running.
func (m *move) begin(t *testing.T) {
	conn, err := m.mysql.DB.Conn(t.Context())
	must(t, err)
	run := func(script string) {
		if script != "" {
			_, err := conn.ExecContext(t.Context(), script)
			must(t, err)
		}
	}
	run(fmt.Sprintf("CREATE DATABASE %[1]s; USE %[1]s; CREATE TABLE t (id INT PRIMARY KEY, region INT, note VARCHAR(20)); %s", m.name, m.session))
	// A row's key changes, so only another column keeps its changes in one partition.
	rules := m.name + ".t:region"
	if m.name == "myisam" {
		rules = ""
	}
	m.destination, m.writer = newDestination(t, m.name, m.mysql, m.gtid, rules), &writer{conn: conn}
	m.StallAt, m.StallAfter = m.stallAt, m.stallAfter
	for range 10 {
		must(t, m.writer.transact(t.Context()))
	}
	run(m.ddl)
	m.stopWriting = m.writer.keepWriting(t)
}

// The steps are those of docs/canal.md.
func TestAConsumerMovesFromCanal(t *testing.T) {
	t.Parallel()
	all := moves()
	var destinations []*destination
	for _, m := range all {
		m.begin(t)
		destinations = append(destinations, m.destination)
	}
	canal := startCanal(t, "UTC", false, destinations...)
	canal.await(t, func() error {
		for _, m := range all {
			if _, err := os.Stat(filepath.Join(canal.dir, m.name, "stalled")); err != nil && m.stallAt != "" {
				return err
			}
			if m.stallAt == "" && len(readTopics(t, m.isTopic)) == 0 {
				return errors.New("the running destination has delivered nothing yet")
			}
		}
		// Canal rewrites the file in place, so it must not be killed just then.
		must(t, canal.Signal(syscall.SIGSTOP))
		if meta, _ := os.ReadFile(filepath.Join(canal.dir, "running", "meta.dat")); !bytes.Contains(meta, []byte("journalName")) {
			return errors.Join(errors.New("the running destination has no cursor yet"), canal.Signal(syscall.SIGCONT))
		}
		return nil
	})
	canal.Kill()

	for _, m := range all {
		t.Run(m.name, func(t *testing.T) { m.finish(t, filepath.Join(canal.dir, m.name)) })
	}
	t.Run("another server is refused", func(t *testing.T) {
		d := *all[0].destination
		d.server = withGTIDs
		expectStop(t, d.launchCapture(t, "refused", "canal:"+filepath.Join(canal.dir, d.Name, "meta.dat"), ""), "has no such event", "the server that Canal read")
	})
}

func (m *move) finish(t *testing.T, dir string) {
	start := "canal:" + filepath.Join(dir, "meta.dat")
	if m.cursor != nil {
		start = m.cursor(t, dir)
	}
	t.Logf("meta.dat is %s", readFile(t, dir, "meta.dat"))
	namespace := "to-" + m.name
	binary, err := testbed.Binary()
	must(t, err)
	if output, err := exec.CommandContext(t.Context(), binary, m.arguments(t, "check", namespace, start, noDatabaseHash)...).CombinedOutput(); err != nil {
		t.Fatalf("check: %v\n%s", err, output)
	}
	capture := m.launchCapture(t, namespace, start, noDatabaseHash)
	awaitReady(t, capture)
	must(t, m.stopWriting())

	fromCanal := readTopics(t, m.isTopic)
	if len(fromCanal) == 0 || len(consume(fromCanal).missing(m.writer)) == 0 {
		t.Fatalf("Canal delivered %d messages, and should have delivered some but not all", len(fromCanal))
	}
	c, ours := m.awaitAllBut(t, fromCanal, namespace, nil)
	if diff := c.diff(t, m.destination); diff != "" {
		t.Error(diff)
	}
	if m.stallAt != "" && !slices.Equal(c.repeated, m.repeated) {
		t.Errorf("%q came twice, want %q", c.repeated, m.repeated)
	}
	for region, partitions := range c.partitions {
		if len(partitions) != 1 {
			t.Errorf("region %s is in the partitions %v", region, partitions)
		}
	}
	switch m.name {
	case "inside":
		m.startLate(t, fromCanal, ours, "UPDATE (10b)", "UPDATE (10c)")
	case "committed":
		m.startLate(t, fromCanal, ours, "INSERT (11a)", "UPDATE (11b)", "UPDATE (11c)")
	case "running":
		must(t, capture.Stop())
		must(t, os.RemoveAll(dir))
		awaitReady(t, m.launchCapture(t, namespace, start, noDatabaseHash))
	}
}

// awaitAllBut waits until the consumer, which reads Canal's topic first, lacks just these changes.
func (m *move) awaitAllBut(t *testing.T, fromCanal []message, namespace string, lost []string) (c *copier, ours []message) {
	t.Helper()
	eventually(t, func() error {
		ours = readTopics(t, dataTopicsOf(namespace))
		if c = consume(fromCanal, ours); !slices.Equal(c.missing(m.writer), lost) {
			return fmt.Errorf("the consumer lacks %q, want %q", c.missing(m.writer), lost)
		}
		return nil
	})
	return c, ours
}

// startLate shows that both checks fail if capture begins one transaction later than it did.
func (m *move) startLate(t *testing.T, fromCanal, ours []message, lost ...string) {
	var first struct {
		File          string
		Position, GSN uint64
	}
	for i := 0; first.GSN != 1; i++ {
		must(t, json.Unmarshal(topic.Header(ours[i].record, topic.HeaderDetails), &first))
	}
	var kind, ignored string
	for kind != "Xid" {
		query := fmt.Sprintf("SHOW BINLOG EVENTS IN '%s' FROM %d LIMIT 1", first.File, first.Position)
		must(t, m.mysql.DB.QueryRowContext(t.Context(), query).Scan(&ignored, &ignored, &kind, &ignored, &first.Position, &ignored))
	}
	m.launchCapture(t, "late-"+m.name, fmt.Sprintf("%s:%d", first.File, first.Position), noDatabaseHash)
	if c, _ := m.awaitAllBut(t, fromCanal, "late-"+m.name, lost); c.diff(t, m.destination) == "" {
		t.Error("the copy equals MySQL although changes were lost")
	}
}

func awaitReady(t *testing.T, service *testbed.Service) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	must(t, service.AwaitReady(ctx))
}

func expectStop(t *testing.T, service *testbed.Service, phrases ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	code, err := service.Wait(ctx)
	must(t, err)
	for _, phrase := range phrases {
		if code != 1 || !strings.Contains(service.Log(), phrase) {
			t.Errorf("capture ended with %d, want 1 and the words %q", code, phrase)
		}
	}
}
