// Package pipeline_test runs the tidemark binary between real servers.
package pipeline_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/embedded"
)

// patience bounds every wait. Nothing here measures speed.
const patience = 90 * time.Second

// Servers that tests share, each in a namespace and databases of its own.
var (
	sharedKafka      *testbed.Kafka
	sharedClickHouse *testbed.ClickHouse
	sharedMySQL      *testbed.MySQL // with GTIDs
)

func TestMain(m *testing.M) {
	embedded.RunChildIfAsked()
	if err := withServers(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func withServers(m *testing.M) error {
	dir, err := os.MkdirTemp("", "tidemark-pipeline-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	ctx := context.Background()
	var group errgroup.Group
	group.Go(func() (err error) {
		sharedKafka, err = testbed.StartKafka(ctx, testbed.KafkaOptions{Dir: filepath.Join(dir, "kafka")})
		return err
	})
	group.Go(func() (err error) {
		sharedClickHouse, err = testbed.StartClickHouse(ctx, testbed.ClickHouseOptions{Dir: filepath.Join(dir, "clickhouse")})
		return err
	})
	group.Go(func() (err error) {
		sharedMySQL, err = testbed.StartMySQL(ctx, testbed.MySQLOptions{Dir: filepath.Join(dir, "mysql"), GTID: true})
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
	defer sharedClickHouse.Close()
	defer sharedMySQL.Close()
	m.Run()
	return nil
}

func ownMySQL(t *testing.T, options testbed.MySQLOptions) *testbed.MySQL {
	t.Helper()
	options.Dir = t.TempDir()
	server, err := testbed.StartMySQL(t.Context(), options)
	must(t, err)
	t.Cleanup(server.Close)
	return server
}

func needsRealKafka(t *testing.T) {
	t.Helper()
	if sharedKafka.Embedded {
		t.Skip("this needs Apache Kafka, and so Java and Maven")
	}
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
