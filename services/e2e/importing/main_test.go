// Package importing_test runs `tidemark import` on the files of real servers.
package importing_test

import (
	"cmp"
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

var (
	sharedClickHouse *testbed.ClickHouse
	// fullServer has GTIDs and full metadata, and stockServer has neither.
	fullServer, stockServer *logger
)

func TestMain(m *testing.M) {
	embedded.RunChildIfAsked()
	if err := withServers(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func withServers(m *testing.M) error {
	dir, err := os.MkdirTemp("", "tidemark-importing-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	ctx := context.Background()
	fullServer, stockServer = new(logger), new(logger)
	var group errgroup.Group
	group.Go(func() (err error) {
		sharedClickHouse, err = testbed.StartClickHouse(ctx, testbed.ClickHouseOptions{Dir: filepath.Join(dir, "clickhouse")})
		return err
	})
	group.Go(func() (err error) {
		fullServer.MySQL, err = testbed.StartMySQL(ctx, testbed.MySQLOptions{Dir: filepath.Join(dir, "full"), GTID: true})
		return err
	})
	group.Go(func() (err error) {
		stockServer.MySQL, err = testbed.StartMySQL(ctx, testbed.MySQLOptions{Dir: filepath.Join(dir, "stock"), Stock: true})
		return err
	})
	group.Go(func() error {
		_, err := testbed.Binary()
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	defer sharedClickHouse.Close()
	defer fullServer.Close()
	defer stockServer.Close()
	m.Run()
	return nil
}

func ownServer(t *testing.T, options testbed.MySQLOptions) *logger {
	t.Helper()
	options.Dir = cmp.Or(options.Dir, t.TempDir())
	server, err := testbed.StartMySQL(t.Context(), options)
	must(t, err)
	t.Cleanup(server.Close)
	return &logger{MySQL: server}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("waited in vain for ", what)
		}
	}
}
