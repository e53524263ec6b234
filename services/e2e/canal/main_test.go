// Package canal_test runs the real Canal beside the tidemark binary.
package canal_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

const (
	// patience bounds every wait. Nothing here measures speed.
	patience = 4 * time.Minute
	// canalVersion reads MySQL up to 8.0.
	canalVersion = "1.1.7"
	partitions   = 5
)

var (
	canalClassPath string
	sharedKafka    *testbed.Kafka
	// withGTIDs has full row metadata, and stock has MySQL's defaults.
	withGTIDs, stock *testbed.MySQL
)

func TestMain(m *testing.M) {
	err := withServers(m)
	if errors.Is(err, testbed.ErrNoJava) && os.Getenv("CI") == "" {
		fmt.Fprintln(os.Stderr, "the tests beside Canal were skipped:", err)
	} else if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func withServers(m *testing.M) (err error) {
	if _, err := exec.LookPath("javac"); err != nil {
		return fmt.Errorf("a program that is run from its source %w, with javac", testbed.ErrNoJava)
	}
	ctx := context.Background()
	canalClassPath, err = testbed.InstallJars(ctx, "canal-"+canalVersion, "com.alibaba.otter:canal.server:"+canalVersion, "com.alibaba.otter:connector.kafka:"+canalVersion)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "tidemark-canal-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	var group errgroup.Group
	group.Go(func() (err error) {
		sharedKafka, err = testbed.StartKafka(ctx, testbed.KafkaOptions{Dir: filepath.Join(dir, "kafka"), Properties: map[string]string{"num.partitions": fmt.Sprint(partitions)}})
		return err
	})
	group.Go(func() (err error) {
		withGTIDs, err = startMySQL(ctx, testbed.MySQLOptions{Dir: filepath.Join(dir, "gtids"), GTID: true})
		return err
	})
	group.Go(func() (err error) {
		stock, err = startMySQL(ctx, testbed.MySQLOptions{Dir: filepath.Join(dir, "stock"), Stock: true})
		return err
	})
	group.Go(func() error {
		_, err := testbed.Binary()
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	defer sharedKafka.Close()
	defer withGTIDs.Close()
	defer stock.Close()
	m.Run()
	return nil
}

// startMySQL adds an account of the kind that Canal can log in to.
func startMySQL(ctx context.Context, options testbed.MySQLOptions) (*testbed.MySQL, error) {
	options.Flavour = testbed.MySQL80
	server, err := testbed.StartMySQL(ctx, options)
	if err != nil {
		return nil, err
	}
	return server, server.RunScript(ctx, strings.NewReader("CREATE USER canal IDENTIFIED WITH mysql_native_password BY '"+server.CapturePassword+"';"+
		"GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO canal"))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually waits until try succeeds.
func eventually(t *testing.T, try func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for err := try(); err != nil; err = try() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func runScript(t *testing.T, server *testbed.MySQL, database, script string) {
	t.Helper()
	must(t, server.RunScript(t.Context(), strings.NewReader(script), "--database="+database))
}
