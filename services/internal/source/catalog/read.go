package catalog

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"unicode"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/charset"
)

// readingSettings make SHOW CREATE TABLE show everything, and not queue for
// long behind DDL. A server that lacks one has no need of it.
var readingSettings = map[string]string{
	"sql_mode":              "",
	"character_set_results": "utf8mb4",
	"sql_quote_show_create": "ON",
	"lock_wait_timeout":     "2",
	"show_gipk_in_create_table_and_information_schema": "ON",
	"cte_max_recursion_depth":                          "65536",
	"max_recursive_iterations":                         "65536",
}

// nonesuch names a database or a table in order to learn how the server refuses it.
const nonesuch = "tidemark: no such name"

const notRead = "it was not among the tables that were read from the server"

type reader struct {
	server  *mysql.Server
	catalog *Catalog
}

// Read returns the present definitions of the wanted tables, and of those from
// which a change can cascade to them. It is no snapshot: the caller must Doubt
// the DDL that is logged meanwhile.
func Read(server *mysql.Server, d Dialect, want func(change.Name) bool) (*Catalog, error) {
	r := &reader{server, New(d)}
	if err := r.withSettings(func() error { return r.read(want) }); err != nil {
		return nil, fmt.Errorf("read the definitions of tables: %w", err)
	}
	return r.catalog, nil
}

// ReadTable returns the present definition of one table, at a cost that does not
// depend on how many others there are.
func ReadTable(server *mysql.Server, name change.Name) (*Table, error) {
	r := &reader{server, New(DialectOf(server))}
	r.catalog.Forget(name, notRead)
	if err := r.withSettings(func() error { return r.readTable(name) }); err != nil {
		return nil, fmt.Errorf("read the definition of %s: %w", name, err)
	}
	return r.catalog.Table(name)
}

func (r *reader) withSettings(read func() error) error {
	previous, err := r.server.Set(readingSettings)
	if err != nil {
		return err
	}
	err = read()
	if _, refused := refusal(err); err != nil && !refused {
		return err
	}
	_, restoreErr := r.server.Set(previous)
	return cmp.Or(err, restoreErr)
}

// refusal returns the server's own error, after which the connection still works.
func refusal(err error) (*gomysql.MyError, bool) { return errors.AsType[*gomysql.MyError](err) }

// seesAllOf reports whether the account would see any table of a database. The
// server says that a table is missing only to those who may know.
func (r *reader) seesAllOf(database string) (bool, error) {
	_, err := r.server.Query("SELECT 1 FROM " + mysql.QuoteTable(change.Name{Database: database, Table: nonesuch}))
	if _, refused := refusal(err); refused {
		return mysql.HasCode(err, gomysql.ER_NO_SUCH_TABLE, gomysql.ER_BAD_DB_ERROR), nil
	}
	return false, err
}

func (r *reader) read(want func(change.Name) bool) (err error) {
	c := r.catalog
	if c.complete, err = r.seesAllOf(nonesuch); err != nil {
		return err
	}
	databases, err := r.server.Query("SELECT SCHEMA_NAME AS name, DEFAULT_CHARACTER_SET_NAME AS charset FROM information_schema.SCHEMATA")
	if err != nil {
		return err
	}
	var queue []change.Name
	for _, row := range databases {
		wanted, err := r.list(row["name"], canonicalCharset(row["charset"]), want)
		if err != nil {
			return err
		}
		queue = append(queue, wanted...)
	}
	read := map[change.Name]bool{}
	for i := 0; i < len(queue); i++ {
		name := c.dialect.Fold(queue[i])
		if read[name] {
			continue
		}
		read[name] = true
		if err := r.readTable(queue[i]); err != nil {
			return err
		}
		for _, k := range c.tables[name].keys {
			if k.changesRows() && c.entry(k.Parent).unknown() {
				queue = append(queue, k.Parent)
			}
		}
	}
	return nil
}

// list notes a database and its tables, as yet unknown, and returns the wanted ones.
func (r *reader) list(name, defaultCharset string, want func(change.Name) bool) (wanted []change.Name, err error) {
	c := r.catalog
	d, folded := database{Exists: true, Charset: defaultCharset}, c.dialect.Fold(change.Name{Database: name}).Database
	c.putDatabase(folded, d)
	if change.IsSystemDatabase(name) {
		return nil, nil
	}
	rows, err := r.server.Query("SHOW FULL TABLES FROM " + mysql.QuoteName(name))
	if _, refused := refusal(err); refused {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	for _, row := range rows {
		table, kind := change.Name{Database: name}, row["Table_type"]
		for heading, text := range row {
			if heading != "Table_type" {
				table.Table = text
			}
		}
		if kind == "VIEW" {
			c.Forget(table, isView)
		} else if c.Forget(table, notRead); want(c.dialect.Fold(table)) {
			wanted = append(wanted, table)
		}
	}
	d.Complete, err = r.seesAllOf(name)
	c.putDatabase(folded, d)
	return wanted, err
}

func (r *reader) readTable(name change.Name) error {
	c := r.catalog
	rows, err := r.server.Query("SHOW CREATE TABLE " + mysql.QuoteTable(name))
	if cause, refused := refusal(err); refused {
		c.Forget(name, "the server did not show it: "+cause.Message)
		return nil
	} else if err != nil {
		return err
	}
	for _, row := range rows {
		sql := cmp.Or(row["Create Table"], row["Create View"])
		s := c.newStep(DDL{SQL: []byte(sql), Database: name.Database, Session: binlog.Session{ExplicitTimestamps: binlog.On}})
		s.live = r
		c.apply(s)
	}
	return nil
}

// selectLabels gives a column's labels exactly, which no SHOW does.
func (r *reader) selectLabels(table change.Name, c *columnDraft) ([]mysql.Row, error) {
	value := "n + 1"
	if c.Type == change.Set {
		value = "1 << n"
	}
	name, from := mysql.QuoteName(c.Name), mysql.QuoteTable(table)
	if c.Type == change.Set && r.server.MariaDB() { // where the query below keeps only eight members
		return r.server.QueryAll(fmt.Sprintf(`BEGIN NOT ATOMIC DECLARE member TYPE OF %s.%s;
			FOR n IN 0..%d DO SET member = %s; SELECT HEX(member) AS label; END FOR; END`, from, name, len(c.labels)-1, value))
	}
	// The column of a recursive query takes its type from the first parts, and so turns the
	// numbers of the last into labels. MySQL keeps the type only if NULL comes before it.
	return r.server.Query(fmt.Sprintf(`WITH RECURSIVE labels (n, label) AS (
			SELECT 0, NULL UNION ALL SELECT 0, %s FROM %s WHERE FALSE UNION ALL SELECT n + 1, %s FROM labels WHERE n < %d)
		SELECT HEX(label) AS label FROM labels WHERE n > 0 ORDER BY n`, name, from, value, len(c.labels)))
}

func (r *reader) labels(table change.Name, c *columnDraft, set *charset.Charset) ([]label, error) {
	rows, err := r.selectLabels(table, c)
	if err != nil {
		return nil, err
	}
	if len(rows) != len(c.labels) {
		return nil, fmt.Errorf("the server gave %d of %d", len(rows), len(c.labels))
	}
	labels := make([]label, len(rows))
	for i, row := range rows {
		text, err := hex.DecodeString(row["label"])
		if err != nil {
			return nil, err
		}
		converted, _ := set.AppendUTF8(nil, text)
		if shown := c.labels[i]; !shown.raw && unmaskable(shown.text) != unmaskable(string(converted)) {
			return nil, fmt.Errorf("the server gave another text for label number %d", i+1)
		}
		labels[i] = label{text: string(text), raw: true}
	}
	return labels, nil
}

// unmaskable returns the part of a label that is shown as it is in any case.
func unmaskable(label string) string {
	return strings.Map(func(r rune) rune {
		if r == '?' || r > unicode.MaxASCII {
			return -1
		}
		return r
	}, label)
}
