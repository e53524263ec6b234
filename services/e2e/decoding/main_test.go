// Package decoding_test checks the row, JSON and character set decoders against
// a real server, reading its binlog files directly.
package decoding_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/embedded"
)

var server *testbed.MySQL

func TestMain(m *testing.M) {
	embedded.RunChildIfAsked()
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) error {
	dir, err := os.MkdirTemp("", "decoding")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	options := testbed.MySQLOptions{Dir: dir, GTID: true, Args: []string{"--sync-binlog=0", "--innodb-flush-log-at-trx-commit=0", "--max-allowed-packet=64M"}}
	if server, err = testbed.StartMySQL(context.Background(), options); err != nil {
		return err
	}
	defer server.Close()
	m.Run()
	return nil
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// onlyOn skips a test unless the server is of one of the flavours.
func onlyOn(t *testing.T, flavours ...testbed.Flavour) {
	t.Helper()
	if !slices.Contains(flavours, server.Flavour) {
		t.Skipf("needs one of %v, which make matrix runs", flavours)
	}
}

func onlyOnMySQL(t *testing.T) {
	t.Helper()
	onlyOn(t, testbed.MySQL80, testbed.MySQL84, testbed.MySQL9)
}

func isMariaDB() bool { return server.Flavour == testbed.MariaDB }

// eachRow runs a query, and calls visit after scanning each row into columns.
func eachRow(t *testing.T, query string, columns []any, visit func()) {
	t.Helper()
	check(t, oracle.Query(t.Context(), server.DB, columns, func() error { visit(); return nil }, query))
}
