// Package mysql connects to a source server and asks it questions. It only reads.
package mysql

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
)

// timeout bounds connecting, and each wait for an answer.
const timeout = 10 * time.Second

// Config names a server and an account.
type Config struct {
	Address  string
	User     string
	Password string
}

// ParseURL reads mysql://user:password@host:port. A password given apart wins.
func ParseURL(raw, password string) (Config, error) {
	u, err := run.ParseURL(raw, password, "mysql", "3306")
	switch {
	case err != nil:
		return Config{}, err
	case u.User.Username() == "":
		return Config{}, errors.New("names no user: write mysql://user:password@host:3306")
	case strings.Trim(u.Path, "/") != "" || u.RawQuery != "" || u.Fragment != "":
		return Config{}, errors.New("must end after the port: choose databases with --include, as in 'shop.*'")
	}
	password, _ = u.User.Password()
	return Config{Address: u.Host, User: u.User.Username(), Password: password}, nil
}

// Conn is one connection, for one goroutine.
type Conn struct {
	Config
	client  *client.Conn
	release func() bool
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
		conn.SetAttributes(map[string]string{"program_name": "tidemark"})
		return conn.SetCollation("utf8mb4_general_ci")
	})
	if err != nil {
		c.release()
		_ = socket.Close()
		return nil, loginFailure(cfg, err)
	}
	return c, nil
}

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
	result, err := c.client.Execute(statement)
	if err != nil {
		return nil, fmt.Errorf("MySQL at %s: %.60s: %w", c.Address, statement, err)
	}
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
				return nil, fmt.Errorf("MySQL at %s: %.60s: %w", c.Address, statement, err)
			}
			rows[i][string(field.Name)] = strings.Clone(text) // the result's memory is pooled
		}
	}
	return rows, nil
}

// Command sends a protocol command and hands over the socket, from which the
// caller reads the answer. Only Close may be called afterwards.
func (c *Conn) Command(payload []byte) (net.Conn, error) {
	const headerSize = 4
	c.client.ResetSequence()
	if err := c.client.WritePacket(append(make([]byte, headerSize), payload...)); err != nil {
		return nil, fmt.Errorf("MySQL at %s: %w", c.Address, err)
	}
	return c.client.Conn.Conn, nil
}

// HasCode reports whether err is one of the server's errors with these numbers.
func HasCode(err error, codes ...uint16) bool {
	refusal, ok := errors.AsType[*gomysql.MyError](err)
	return ok && slices.Contains(codes, refusal.Code)
}
