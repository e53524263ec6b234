// Package mysql connects to a source server and asks it questions. It only reads.
package mysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
)

// timeout bounds connecting, and each wait for an answer.
const timeout = 10 * time.Second

// plainSession undoes what the server's defaults or its init_connect may do to any query.
const plainSession = `SET NAMES utf8mb4 COLLATE utf8mb4_general_ci, SESSION sql_mode = '', SESSION autocommit = 1,
	SESSION sql_select_limit = 18446744073709551615, SESSION max_join_size = 18446744073709551615, SESSION sql_big_selects = 1`

// Conn is one connection, for one goroutine.
type Conn struct {
	Config
	client  *client.Conn
	release func() bool
	mariaDB bool
	result  *Result
}

// Connect logs in. The connection is cut when ctx ends.
func Connect(ctx context.Context, cfg Config) (*Conn, error) {
	socket, err := (&net.Dialer{Timeout: timeout}).DialContext(ctx, "tcp", cfg.Address)
	if err != nil {
		return nil, run.Finding{
			Problem: fmt.Sprintf("cannot reach MySQL at %s: %v", cfg.Address, err),
			Fix:     "check the host and port of the source, and that the server is running",
		}
	}
	c := &Conn{Config: cfg, release: context.AfterFunc(ctx, func() { _ = socket.Close() })}
	dial := func(context.Context, string, string) (net.Conn, error) { return socket, nil }
	c.client, err = client.ConnectWithDialer(ctx, "tcp", cfg.Address, cfg.User, cfg.Password, "", dial, func(conn *client.Conn) error {
		conn.ReadTimeout, conn.WriteTimeout = timeout, timeout
		if err := conn.SetCapability(gomysql.CLIENT_MULTI_RESULTS); err != nil { // for QueryAll
			return err
		}
		conn.SetAttributes(map[string]string{"program_name": "tidemark"})
		return conn.SetCollation("utf8mb4_general_ci")
	})
	if err != nil {
		c.release()
		_ = socket.Close()
		return nil, loginFailure(cfg, err)
	}
	c.mariaDB = strings.Contains(c.client.GetServerVersion(), "MariaDB")
	if _, err := c.Query(plainSession); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// MariaDB reports whether the server is MariaDB rather than MySQL.
func (c *Conn) MariaDB() bool { return c.mariaDB }

func loginFailure(cfg Config, err error) error {
	if refusal, ok := errors.AsType[*gomysql.MyError](err); ok {
		return run.Finding{
			Problem: fmt.Sprintf("MySQL at %s refused the user %q: %s", cfg.Address, cfg.User, refusal.Message),
			Fix:     "check the user and password of the source, and the hosts that the account may connect from",
		}
	}
	return run.Finding{
		Problem: fmt.Sprintf("%s did not answer as a MySQL server: %v", cfg.Address, err),
		Fix:     "check the host and port of the source",
	}
}

// Close ends the connection.
func (c *Conn) Close() {
	c.release()
	if c.client.Quit() != nil {
		_ = c.client.Close()
	}
}

// Row is one row of a result, by column name. NULL reads as empty.
type Row map[string]string

// Query runs a statement and returns all its rows.
func (c *Conn) Query(statement string) ([]Row, error) {
	if c.busy() {
		return nil, errBusy
	}
	var rows []Row
	result, err := c.client.Execute(statement)
	if err == nil {
		rows, err = readRows(result)
	}
	if err != nil {
		return nil, fmt.Errorf("MySQL at %s: %.60s: %w", c.Address, statement, err)
	}
	return rows, nil
}

func readRows(result *gomysql.Result) ([]Row, error) {
	defer result.Close()
	if !result.HasResultset() {
		return nil, nil
	}
	rows := make([]Row, result.RowNumber())
	for i := range rows {
		rows[i] = Row{}
		for j, field := range result.Fields {
			text, err := result.GetString(i, j)
			if err != nil {
				return nil, err
			}
			rows[i][string(field.Name)] = strings.Clone(text) // the result's memory is pooled
		}
	}
	return rows, nil
}

// Set changes those of the session's settings that the server has, and returns
// what they were. The values are numbers or plain words.
func (c *Conn) Set(settings map[string]string) (previous map[string]string, err error) {
	if previous, err = c.variablesOf("SESSION", slices.Sorted(maps.Keys(settings))); err != nil || len(previous) == 0 {
		return nil, err
	}
	var assignments []string
	for _, name := range slices.Sorted(maps.Keys(previous)) {
		value := settings[name]
		if _, err := strconv.ParseFloat(value, 64); err != nil {
			value = "'" + value + "'"
		}
		assignments = append(assignments, name+" = "+value)
	}
	_, err = c.Query("SET SESSION " + strings.Join(assignments, ", "))
	return previous, err
}

// QueryAll runs a procedure or a block, and returns the rows of all its results.
func (c *Conn) QueryAll(statement string) ([]Row, error) {
	var rows []Row
	var failure error
	_, err := c.client.ExecuteMultiple(statement, func(result *gomysql.Result, err error) {
		var more []Row
		if err == nil {
			more, err = readRows(result)
		}
		rows, failure = append(rows, more...), cmp.Or(failure, err)
	})
	if err = cmp.Or(failure, err); err != nil {
		return nil, fmt.Errorf("MySQL at %s: %.60s: %w", c.Address, statement, err)
	}
	return rows, nil
}

// queryRow runs a statement that returns one row.
func (c *Conn) queryRow(statement string) (Row, error) {
	rows, err := c.Query(statement)
	if err != nil {
		return nil, err
	}
	if len(rows) != 1 {
		return nil, fmt.Errorf("MySQL at %s: %.60s: got %d rows instead of one", c.Address, statement, len(rows))
	}
	return rows[0], nil
}

// Command sends a protocol command and hands over the socket, from which the
// caller reads the answer. Only Close may be called until it has read all of it.
func (c *Conn) Command(payload []byte) (net.Conn, error) {
	c.client.ResetSequence()
	if err := c.client.WritePacket(append(make([]byte, PacketHeaderSize), payload...)); err != nil {
		return nil, fmt.Errorf("MySQL at %s: %w", c.Address, err)
	}
	return c.client.Conn.Conn, nil
}

// HasCode reports whether err is one of the server's errors with these numbers.
func HasCode(err error, codes ...uint16) bool {
	refusal, ok := errors.AsType[*gomysql.MyError](err)
	return ok && slices.Contains(codes, refusal.Code)
}

// isDenied reports whether a statement failed for lack of a privilege.
func isDenied(err error) bool {
	return HasCode(err, gomysql.ER_SPECIFIC_ACCESS_DENIED_ERROR, gomysql.ER_DBACCESS_DENIED_ERROR, gomysql.ER_TABLEACCESS_DENIED_ERROR,
		gomysql.ER_COLUMNACCESS_DENIED_ERROR, gomysql.ER_PROCACCESS_DENIED_ERROR)
}
