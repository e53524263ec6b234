// Package clickhouse connects to a ClickHouse server over its native protocol.
package clickhouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/ClickHouse/ch-go"
	chproto "github.com/ClickHouse/ch-go/proto"
	driver "github.com/ClickHouse/clickhouse-go/v2"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
)

const timeout = 10 * time.Second

// Config names a server, an account and Tidemark's database.
type Config struct {
	Address  string
	User     string
	Password string
	// Database needs no quoting.
	Database string
	// Compress trades CPU for bandwidth.
	Compress bool
}

var plainName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// ParseURL reads clickhouse://user:password@host:port/database[?compress=lz4].
// A password given apart wins.
func ParseURL(raw, password string) (Config, error) {
	u, err := run.ParseURL(raw, password, "clickhouse", "9000")
	if err != nil {
		return Config{}, err
	}
	cfg := Config{
		Address:  u.Host,
		User:     cmp.Or(u.User.Username(), "default"),
		Database: cmp.Or(strings.Trim(u.Path, "/"), "tidemark"),
		Compress: u.RawQuery == "compress=lz4",
	}
	cfg.Password, _ = u.User.Password()
	switch {
	case !plainName.MatchString(cfg.Database):
		return Config{}, errors.New("must end in a database name of letters, digits and '_'")
	case u.RawQuery != "" && !cfg.Compress:
		return Config{}, errors.New("takes only one option, ?compress=lz4")
	}
	return cfg, nil
}

// Conn runs queries. It is a pool, and safe to share.
type Conn = driver.Conn

// Connect logs in. The database need not exist, so queries must name it.
func Connect(ctx context.Context, cfg Config) (Conn, error) { return open(ctx, cfg, cfg.options()) }

func (c Config) options() *driver.Options {
	options := &driver.Options{
		Addr:        []string{c.Address},
		Auth:        driver.Auth{Username: c.User, Password: c.Password, Database: "system"},
		DialTimeout: timeout,
	}
	if c.Compress {
		options.Compression = &driver.Compression{Method: driver.CompressionLZ4}
	}
	return options
}

func open(ctx context.Context, cfg Config, options *driver.Options) (Conn, error) {
	conn, err := driver.Open(options)
	if err != nil {
		return nil, cfg.Explain(err)
	}
	if err := conn.Ping(ctx); err != nil {
		_ = conn.Close()
		return nil, cfg.Explain(err)
	}
	return conn, nil
}

// DialBulk opens a connection for columnar inserts, for one goroutine.
func DialBulk(ctx context.Context, cfg Config) (*ch.Client, error) {
	options := ch.Options{
		Address: cfg.Address, User: cfg.User, Password: cfg.Password, Database: cfg.Database,
		ClientName: "tidemark", DialTimeout: timeout, HandshakeTimeout: timeout,
	}
	if cfg.Compress {
		options.Compression = ch.CompressionLZ4
	}
	client, err := ch.Dial(ctx, options)
	if err != nil {
		return nil, cfg.Explain(err)
	}
	return client, nil
}

// Explain turns a failure to connect into a finding that names its cause.
func (c Config) Explain(err error) error {
	code, answered := Code(err)
	switch {
	case !answered:
		return run.Finding{
			Problem: fmt.Sprintf("cannot reach ClickHouse at %s: %v", c.Address, err),
			Fix:     "check that the server is running, and that the setting clickhouse names its native port (usually 9000, not 8123)",
		}
	case code == chproto.ErrAuthenticationFailed || code == chproto.ErrRequiredPassword || code == chproto.ErrWrongPassword || code == chproto.ErrUnknownUser:
		return run.Finding{
			Problem: fmt.Sprintf("ClickHouse at %s refused the user %q: the password is wrong, or there is no such user", c.Address, c.User),
			Fix:     "check the user and password in the setting clickhouse",
		}
	default:
		return fmt.Errorf("ClickHouse at %s: %w", c.Address, err)
	}
}

// Code returns the number of an error that the server itself gave.
func Code(err error) (chproto.Error, bool) {
	if exception, ok := errors.AsType[*driver.Exception](err); ok {
		return chproto.Error(exception.Code), true
	}
	if exception, ok := ch.AsException(err); ok {
		return exception.Code, true
	}
	return 0, false
}

var literalEscapes = strings.NewReplacer(`\`, `\\`, `'`, `\'`)

// Quote returns text as a string literal, for statements that take no parameters.
func Quote(text string) string { return "'" + literalEscapes.Replace(text) + "'" }

// Insert writes a few rows, and returns once the table has them.
func Insert(ctx context.Context, conn Conn, table, columns string, rows [][]any) error {
	if len(rows) == 0 {
		return nil
	}
	ctx = driver.Context(ctx, driver.WithSettings(driver.Settings{"async_insert": 0}))
	batch, err := conn.PrepareBatch(ctx, "INSERT INTO "+table+" ("+columns+")")
	if err != nil {
		return err
	}
	for _, row := range rows {
		if err := batch.Append(row...); err != nil {
			return errors.Join(err, batch.Abort())
		}
	}
	return batch.Send()
}

// Each runs a query, and calls visit after scanning each row into targets.
func Each(ctx context.Context, conn Conn, targets []any, visit func() error, query string, args ...any) error {
	rows, err := conn.Query(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		if err := visit(); err != nil {
			return err
		}
	}
	return rows.Err()
}

// Table returns the full name of one of Tidemark's tables.
func (c Config) Table(name string) string { return "`" + c.Database + "`." + name }
