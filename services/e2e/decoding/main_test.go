// Package decoding_test checks the row, JSON and character set decoders against
// a real MySQL, reading its binlog files directly.
package decoding_test

import (
	"context"
	"fmt"
	"os"
	"testing"

	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

var server *testbed.MySQL

func TestMain(m *testing.M) {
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
	options := testbed.MySQLOptions{Dir: dir, GTID: true, Args: []string{"--sync-binlog=0", "--innodb-flush-log-at-trx-commit=0"}}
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

// eachRow runs a query, and calls visit after scanning each row into columns.
func eachRow(t *testing.T, query string, columns []any, visit func()) {
	t.Helper()
	check(t, oracle.Query(t.Context(), server.DB, columns, func() error { visit(); return nil }, query))
}
