package decoding_test

import (
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/rows"
	"github.com/tidemark-cdc/tidemark/services/internal/source/catalog"
)

// follower runs DDL on the server, and holds each way of getting a catalogue
// against the table maps that the server then logs with full metadata.
type follower struct {
	t       *testing.T
	session *sql.Conn
	source  *mysql.Server
	dialect catalog.Dialect
	at      testbed.LogPosition
	// followed has had nothing but the log, except where that left a table unknown.
	followed       *catalog.Catalog
	whole, changes []byte
	moments        []moment
	// unknown has the reason each time that followed lacked a table, and checked counts the others.
	unknown           []error
	checked, reverted int
}

// moment is the state after some DDL.
type moment struct {
	ddl  []catalog.DDL
	read *catalog.Catalog
	maps map[change.Name][]byte
	keys []mysql.ForeignKey
	// mayLackCharsets allows for defaults that were lost by reverting.
	mayLackCharsets bool
}

func connectAs(t *testing.T, user, password string) *mysql.Server {
	t.Helper()
	conn, err := mysql.Connect(t.Context(), mysql.Config{Address: server.Addr, User: user, Password: password})
	check(t, err)
	t.Cleanup(conn.Close)
	source, err := mysql.Describe(conn)
	check(t, err)
	return source
}

func ownSession(t *testing.T) *sql.Conn {
	t.Helper()
	session, err := server.DB.Conn(t.Context())
	check(t, err)
	t.Cleanup(func() { _ = session.Raw(func(any) error { return driver.ErrBadConn }) })
	return session
}

func newFollower(t *testing.T) *follower {
	f := &follower{t: t, session: ownSession(t), source: connectAs(t, testbed.CaptureUser, server.CapturePassword)}
	f.dialect = catalog.DialectOf(f.source)
	f.followed = catalog.New(f.dialect)
	var err error
	f.at, err = server.LogEnd(t.Context())
	check(t, err)
	f.run("DROP DATABASE IF EXISTS subject; CREATE DATABASE subject; USE subject")
	return f
}

func (f *follower) run(statements string) {
	f.t.Helper()
	if _, err := f.session.ExecContext(f.t.Context(), statements); err != nil {
		f.t.Fatalf("%v\nin: %.2000s", err, statements)
	}
	f.catchUp()
}

func inSubject(name change.Name) bool { return name.Database == database }

// logMaps has the server log a table map for each table, and leaves them empty.
func (f *follower) logMaps() (tables []change.Name) {
	script := "SET sql_mode = '', foreign_key_checks = 0 /*M! , check_constraint_checks = 0 */;"
	var name, kind string
	eachRow(f.t, "SHOW FULL TABLES FROM subject WHERE table_type != 'VIEW'", []any{&name, &kind}, func() {
		tables = append(tables, change.Name{Database: database, Table: name})
		quoted := "subject.`" + strings.ReplaceAll(name, "`", "``") + "`"
		if kind == "SEQUENCE" {
			script += "FLUSH LOCAL TABLE " + quoted + "; DO NEXTVAL(" + quoted + ");"
		} else {
			script += "DELETE FROM " + quoted + "; INSERT IGNORE INTO " + quoted + " VALUES (); DELETE FROM " + quoted + ";"
		}
	})
	_, err := server.DB.ExecContext(f.t.Context(), script+"SET sql_mode = DEFAULT, foreign_key_checks = 1 /*M! , check_constraint_checks = 1 */")
	check(f.t, err)
	return tables
}

// readLog returns the statements since the last call, and the maps after the last of them that defines a table.
func (f *follower) readLog() (m moment) {
	file, err := binlog.OpenFile(server.BinlogPath(f.at.File))
	check(f.t, err)
	defer file.Close()
	var e binlog.Event
	check(f.t, file.Next(&e))
	check(f.t, file.SkipTo(f.at.Offset))
	m.maps = map[change.Name][]byte{}
	for err = file.Next(&e); err == nil; err = file.Next(&e) {
		switch f.at.Offset = e.Offset + e.Size; e.Type {
		case binlog.QueryEvent:
			var query binlog.Query
			check(f.t, query.Parse(&e))
			text, session, err := query.Text()
			check(f.t, err)
			if ddl := (catalog.DDL{SQL: text, Database: string(query.Database), Session: session}); string(text) != "BEGIN" && string(text) != "COMMIT" {
				m.ddl = append(m.ddl, ddl)
				for _, name := range f.followed.Apply(ddl) {
					delete(m.maps, name)
				}
			}
		case binlog.TableMapEvent:
			_, description, err := binlog.TableMap(&e)
			check(f.t, err)
			name, err := rows.Name(description)
			check(f.t, err)
			m.maps[name] = slices.Clone(description)
		default:
		}
	}
	if !errors.Is(err, io.EOF) {
		f.t.Fatal(err)
	}
	return m
}

// ask completes a moment with what the server says, and remembers it.
func (f *follower) ask(now *moment) {
	var err error
	now.read, err = catalog.Read(f.source, f.dialect, inSubject)
	check(f.t, err)
	now.keys, err = f.source.CascadingKeys()
	check(f.t, err)
	f.moments = append(f.moments, *now)
}

// catchUp follows what has been logged, and checks everything.
func (f *follower) catchUp() {
	f.t.Helper()
	tables := f.logMaps()
	now := f.readLog()
	f.ask(&now)
	for _, name := range tables {
		if _, err := now.read.Table(name); err != nil || now.maps[name] == nil {
			f.fail("reading from the server", fmt.Sprintf("%s has %d bytes of table map, and the error %v", name, len(now.maps[name]), err))
		}
		if _, err := f.followed.Table(name); err != nil {
			f.unknown = append(f.unknown, err)
		}
	}
	f.compare("reading from the server", now.read, now)
	f.checked += f.compare("following the log", f.followed, now)
	f.followed.Adopt(now.read)
	f.restart()

	// From what the server shows now go back some steps, and then forth again.
	past := f.moments[max(0, len(f.moments)-4):]
	travelling := f.copyOf(now.read)
	for i := len(past) - 1; i > 0; i-- {
		for _, ddl := range slices.Backward(past[i].ddl) {
			travelling.Revert(ddl)
		}
		f.forgetRefused(travelling, past[i-1])
		f.reverted += f.compare(fmt.Sprintf("reverting %d steps", len(past)-i), travelling, past[i-1])
	}
	for _, m := range past[1:] {
		for _, ddl := range m.ddl {
			travelling.Apply(ddl)
		}
		m.mayLackCharsets = true
		f.compare("reverting and applying again", travelling, m)
		travelling.Adopt(m.read)
	}
}

// forgetRefused does as capture does when a table map has more columns than the
// catalogue, which is how a USING HASH shows that MariaDB has since forgotten.
func (f *follower) forgetRefused(c *catalog.Catalog, m moment) {
	for name, then := range m.read.Tables() {
		if table, err := c.Table(name); err == nil && table.Hidden < then.Hidden && len(table.Columns) == len(then.Columns) {
			c.Forget(name, "the table map has more columns")
		}
	}
}

func (f *follower) copyOf(c *catalog.Catalog) *catalog.Catalog {
	copied := catalog.New(f.dialect)
	copied.Adopt(c)
	return copied
}

// restart replaces the followed catalogue by what it has saved.
func (f *follower) restart() {
	if data, whole := f.followed.Save(); whole {
		f.whole, f.changes = data, nil
	} else if data != nil {
		f.changes = data
	}
	var err error
	f.followed, err = catalog.Load(f.dialect, f.whole, f.changes)
	check(f.t, err)
}

// compare requires that all which c knows is true, and returns how many tables that is.
func (f *follower) compare(how string, c *catalog.Catalog, m moment) (known int) {
	f.t.Helper()
	for _, name := range slices.Collect(maps.Keys(m.maps)) {
		table, err := c.Table(name)
		if errors.Is(err, catalog.ErrAbsent) {
			f.fail(how, err.Error())
		} else if err == nil {
			if difference := m.difference(name, table, c.ForeignKeys(), f.dialect.MariaDB); difference != "" {
				f.fail(how, difference)
			}
			known++
		}
	}
	return known
}

func (m moment) difference(name change.Name, table *catalog.Table, keys []mysql.ForeignKey, mariaDB bool) string {
	// MariaDB's maps lack visibility and some types, so those come from what it shows.
	shown, err := m.read.Table(name)
	if err != nil {
		return err.Error()
	}
	plan, err := rows.Compile(m.maps[name], mariaDB, &rows.Known{Columns: shown.Columns})
	if err != nil || !plan.Described {
		return fmt.Sprintf("the map of %s lacks metadata: %v", name, err)
	}
	got := catalog.Table{Columns: slices.Clone(table.Columns), Key: table.Key, Hidden: table.Hidden}
	for i, c := range got.Columns {
		if i < len(plan.Columns) && c.Charset == "" && m.mayLackCharsets {
			// This is how rows.Compile completes it from a map with minimal metadata.
			if got.Columns[i].Charset = plan.Columns[i].Charset; plan.Columns[i].Type == inBinary(c.Type) {
				got.Columns[i].Type = inBinary(c.Type)
			}
		}
		if c.Charset == "binary" {
			got.Columns[i].Charset = ""
		}
	}
	if want := (catalog.Table{Columns: plan.Columns, Key: plan.Key, Hidden: plan.Logged - len(plan.Columns)}); !reflect.DeepEqual(got, want) {
		return fmt.Sprintf("%s is\n%s\nand the log says\n%s", name, spellTable(got), spellTable(want))
	}
	if got, want := keysOf(name, keys), keysOf(name, m.keys); !slices.Equal(got, want) {
		return fmt.Sprintf("%s has the foreign keys %v, and on the server %v", name, got, want)
	}
	return ""
}

func inBinary(t change.Type) change.Type {
	return change.Type(strings.NewReplacer("char", "binary", "text", "blob").Replace(string(t)))
}

func spellTable(t catalog.Table) (text string) {
	for _, c := range t.Columns {
		text += fmt.Sprintf("  %s %s %s null=%t invisible=%t\n", c.Name, c.SQLType(), c.Charset, c.Nullable, c.Invisible)
	}
	return fmt.Sprintf("%s  key %v, hidden %d", text, t.Key, t.Hidden)
}

func keysOf(child change.Name, keys []mysql.ForeignKey) (own []string) {
	for _, key := range keys {
		if key.Child == child {
			own = append(own, strings.ToLower(fmt.Sprint(key)))
		}
	}
	slices.Sort(own)
	return own
}

func (f *follower) fail(how, problem string) {
	f.t.Helper()
	var script []string
	for _, m := range f.moments[max(0, len(f.moments)-6):] {
		for _, ddl := range m.ddl {
			script = append(script, fmt.Sprintf("%.1500s", ddl.SQL))
		}
	}
	f.t.Fatalf("%s: %s\nafter:\n%s", how, problem, strings.Join(script, ";\n"))
}
