package embedded

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/embedded/host"
)

func TestMain(m *testing.M) {
	RunChildIfAsked()
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startClickHouse(t *testing.T, dir string) *ClickHouse {
	t.Helper()
	c, err := StartClickHouse(t.Context(), ClickHouseConfig{Dir: dir})
	must(t, err)
	t.Cleanup(c.Kill)
	return c
}

func TestTheEngineLeavesTheNullDeviceAlone(t *testing.T) {
	before, err := os.Stat(os.DevNull)
	must(t, err)
	must(t, startClickHouse(t, t.TempDir()).Close())
	after, err := os.Stat(os.DevNull)
	must(t, err)
	if after.Mode() != before.Mode() {
		t.Errorf("its mode was %s and is %s", before.Mode(), after.Mode())
		must(t, os.Chmod(os.DevNull, before.Mode()))
	}
}

func openClient(t *testing.T, dsn string) clickhouse.Conn {
	t.Helper()
	options, err := clickhouse.ParseDSN(dsn)
	must(t, err)
	conn, err := clickhouse.Open(options)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func execute(t *testing.T, c *ClickHouse, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		_, err := c.Query(t.Context(), statement)
		must(t, err)
	}
}

func awaitAnswer(t *testing.T, c *ClickHouse, query, want string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	must(t, host.Await(ctx, c.Done(), func(ctx context.Context) error {
		got, err := c.Query(ctx, query)
		if err == nil && got != want {
			return fmt.Errorf("%s gives %q, want %q", query, got, want)
		}
		return err
	}))
}

func TestClickHouseKeepsDataAndAddressesAcrossCloseAndKill(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "a <folder> & more")
	first := startClickHouse(t, dir)
	execute(t, first, "CREATE DATABASE d",
		"CREATE TABLE d.t (n Int64) ENGINE MergeTree ORDER BY n SETTINGS fsync_after_insert = 1, fsync_part_directory = 1",
		"INSERT INTO d.t VALUES (1)")
	must(t, first.Close())

	second := startClickHouse(t, dir)
	execute(t, second, "INSERT INTO d.t VALUES (2)")
	second.Kill()
	if second.Close() == nil {
		t.Error("Close hides that the engine was killed")
	}

	third := startClickHouse(t, dir)
	if third.URL("d") != first.URL("d") || third.HTTPAddr != first.HTTPAddr {
		t.Errorf("the address or password changed: %s, then %s", first.URL("d"), third.URL("d"))
	}
	var sum int64
	must(t, openClient(t, third.URL("d")).QueryRow(t.Context(), "SELECT sum(n) FROM t").Scan(&sum))
	if sum != 3 {
		t.Errorf("sum = %d, want 3", sum)
	}
	must(t, third.Close()) // with a client still connected
}

func TestClickHouseNeedsItsPassword(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	c := startClickHouse(t, dir)
	const readFile = "SELECT file('config.xml')"
	for user, refusal := range map[string]string{c.User: "Authentication failed", "default": "overflown session count"} {
		for _, dsn := range []string{
			"clickhouse://" + user + "@" + c.Addr,
			"clickhouse://" + user + "@" + c.Addr + "?max_sessions_for_user=9",
			"http://" + user + "@" + c.HTTPAddr,
			"http://" + user + "@" + c.HTTPAddr + "?max_sessions_for_user=9&session_id=s",
		} {
			if err := openClient(t, dsn).Exec(t.Context(), readFile); err == nil || !strings.Contains(err.Error(), refusal) {
				t.Errorf("%s: got %v, want %q", dsn, err, refusal)
			}
		}
	}
	execute(t, c, readFile)

	info, err := os.Stat(filepath.Join(dir, passwordFile))
	must(t, err)
	if info.Mode().Perm() != 0o600 {
		t.Errorf("the password file has mode %v", info.Mode())
	}
	log, err := os.ReadFile(filepath.Join(dir, engineLogFile))
	must(t, err)
	if strings.Contains(string(log)+c.cmd.String(), c.Password) {
		t.Error("the password is in the log or the arguments")
	}
}

func TestClickHouseMergesExpiresRecompressesAndMutatesAfterRestart(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	c := startClickHouse(t, dir)
	const columns = "(n Int64, at DateTime DEFAULT now()) ENGINE MergeTree ORDER BY n"
	execute(t, c, "CREATE DATABASE d",
		"CREATE TABLE d.merged "+columns,
		"CREATE TABLE d.expired "+columns+" TTL at + INTERVAL 2 SECOND",
		"CREATE TABLE d.recompressed "+columns+" TTL at + INTERVAL 2 SECOND RECOMPRESS CODEC(ZSTD(7))")
	must(t, c.Close())

	c = startClickHouse(t, dir)
	execute(t, c, "INSERT INTO d.expired (n) SELECT 1", "INSERT INTO d.recompressed (n) SELECT 1")
	for range 20 {
		execute(t, c, "INSERT INTO d.merged (n) SELECT 1")
	}
	awaitAnswer(t, c, "SELECT count() < 10 FROM system.parts WHERE active AND table = 'merged'", "1")
	awaitAnswer(t, c, "SELECT count() FROM d.expired", "0")
	awaitAnswer(t, c, "SELECT default_compression_codec FROM system.parts WHERE active AND table = 'recompressed'", "ZSTD(7)")
	execute(t, c, "ALTER TABLE d.merged DELETE WHERE n = 1")
	awaitAnswer(t, c, "SELECT count() FROM d.merged", "0")
}

func TestClickHouseRefusesAFolderInUse(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first := startClickHouse(t, dir)
	if _, err := StartClickHouse(t.Context(), ClickHouseConfig{Dir: dir}); !errors.Is(err, host.ErrLocked) {
		t.Errorf("second start: got %v, want ErrLocked", err)
	}
	execute(t, first, "SELECT 1")
}

func TestClickHouseLeavesAPortThatWasTaken(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first := startClickHouse(t, dir)
	must(t, first.Close())
	squatter, err := net.Listen("tcp", first.Addr)
	must(t, err)
	defer squatter.Close()

	taken := squatter.Addr().(*net.TCPAddr).Port
	_, err = StartClickHouse(t.Context(), ClickHouseConfig{Dir: dir, NativePort: taken})
	if err == nil || !strings.Contains(err.Error(), first.Addr) {
		t.Errorf("asking for a taken port: got %v, want an error that names it", err)
	}
	if second := startClickHouse(t, dir); second.Addr == first.Addr {
		t.Errorf("still claims %s", second.Addr)
	}
}

func TestClickHouseOutlivesFailingClients(t *testing.T) {
	t.Parallel()
	c := startClickHouse(t, t.TempDir())
	if openClient(t, c.URL("absent")).Ping(t.Context()) == nil {
		t.Error("connected to a database that does not exist")
	}
	for _, addr := range []string{c.Addr, c.HTTPAddr} {
		conn, err := net.Dial("tcp", addr)
		must(t, err)
		must(t, conn.(*net.TCPConn).SetLinger(0)) // Close resets, as when a client is killed
		_, err = conn.Write([]byte{0})
		must(t, err)
		time.Sleep(100 * time.Millisecond)
		must(t, conn.Close())
	}
	time.Sleep(500 * time.Millisecond)
	execute(t, c, "SELECT 1")
	must(t, c.Close())
}
