package decoding_test

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/rows"
	"github.com/tidemark-cdc/tidemark/services/internal/source/catalog"
	"github.com/tidemark-cdc/tidemark/services/internal/source/statement"
)

// keeper does as a consumer that keeps rows: it applies the effect of DDL to the
// rows from before, and holds them against what SELECT gives afterwards.
type keeper struct {
	t       *testing.T
	session *sql.Conn
	source  *mysql.Server
	catalog *catalog.Catalog
	at      testbed.LogPosition
	script  []string
	// told has the definitions that effects gave, until a table map has confirmed them.
	told map[change.Name]catalog.Fate
	last string

	damage func([]change.ColumnEffect)
	report func(problem string)

	tables, unknown, columns, changed, unstated int
}

func newKeeper(t *testing.T) *keeper {
	k := &keeper{t: t, session: ownSession(t), source: connectAs(t, testbed.CaptureUser, server.CapturePassword), told: map[change.Name]catalog.Fate{}}
	k.catalog = catalog.New(catalog.DialectOf(k.source))
	k.report = func(problem string) {
		t.Errorf("%s\nwith %s\nafter:\n%s", problem, k.last, strings.Join(k.script[max(0, len(k.script)-4):], ";\n"))
	}
	var err error
	k.at, err = server.LogEnd(t.Context())
	check(t, err)
	k.must("DROP DATABASE IF EXISTS subject; CREATE DATABASE subject CHARSET utf8mb4; USE subject")
	return k
}

func (k *keeper) exec(statements string) int64 {
	k.t.Helper()
	result, err := k.session.ExecContext(k.t.Context(), statements)
	if err != nil {
		k.t.Fatalf("%v\nin: %.2000s", err, statements)
	}
	affected, _ := result.RowsAffected()
	return affected
}

func (k *keeper) must(statements string) {
	k.t.Helper()
	k.exec(statements)
	k.follow(func(statement.Statement, *catalog.Outcome) {})
}

// try checks a statement, unless the server refuses it.
func (k *keeper) try(ddl string) error {
	return k.check(func() error {
		_, err := k.session.ExecContext(k.t.Context(), ddl)
		return err
	})
}

func (k *keeper) selectAll() map[string][]oracle.Row {
	tables, err := oracle.Select(k.t.Context(), server.DB, database)
	check(k.t, err)
	return tables
}

func (k *keeper) check(run func() error) error {
	k.follow(func(statement.Statement, *catalog.Outcome) {})
	before, old := k.selectAll(), maps.Collect(k.catalog.Tables())
	if err := run(); err != nil {
		return err
	}
	after, fates := k.selectAll(), map[change.Name]catalog.Fate{}
	filled := k.follow(func(st statement.Statement, outcome *catalog.Outcome) {
		for _, name := range st.Names {
			if name.Table != "" {
				fates[name] = outcome.Of(name)
			}
		}
	})
	unknown := k.unknown
	for name, fate := range fates {
		encoded, _ := json.Marshal(fate.Rows)
		k.last = fmt.Sprintf("%s from %s: %s", name, fate.From, encoded)
		now, exists := after[name.Table]
		switch k.tables++; {
		case fate.Gone:
			// MariaDB at times leaves an empty table behind when it both rebuilds and renames one.
			if exists && (!isMariaDB() || len(now) > 0) {
				k.report("it is said to be gone")
			}
		case fate.Columns == nil || !fate.Empty && fate.Values == nil:
			k.unknown++
		case !exists, fate.Empty && len(now) > 0 && !filled:
			k.report("it is missing, or is not empty")
		case !fate.Empty:
			k.compare(fate, old[fate.From], before[fate.From.Table], now)
		}
	}
	if k.unknown > unknown {
		read, err := catalog.Read(k.source, catalog.DialectOf(k.source), inSubject)
		check(k.t, err)
		k.catalog.Adopt(read)
	}
	return nil
}

func (k *keeper) compare(fate catalog.Fate, old *catalog.Table, before, after []oracle.Row) {
	if k.damage != nil {
		k.damage(fate.Values)
	}
	want, got := make([]oracle.Row, len(after)), make([]oracle.Row, len(before))
	for i := range after {
		want[i] = maps.Clone(after[i])
	}
	for i := range before {
		got[i] = oracle.Row{}
	}
	for i, c := range fate.Columns {
		value := fate.Values[i]
		if k.columns++; value.Unstated || !slices.ContainsFunc(old.Columns, func(was change.Column) bool { return was.Name == value.Was && reflect.DeepEqual(was, c) }) {
			k.changed++
		}
		if value.OnlyOddDates && !slices.ContainsFunc(before, func(row oracle.Row) bool { return isOddDate(row[value.Was]) }) {
			value.Unstated = false
		}
		if value.Unstated {
			k.unstated++
			for _, row := range want {
				delete(row, c.Name)
			}
			continue
		}
		for n, row := range before {
			if got[n][c.Name] = value.Fill; value.Was != "" {
				got[n][c.Name] = withFraction(row[value.Was], c.Scale)
			}
		}
	}
	if diff := oracle.Diff(map[string][]oracle.Row{"t": want}, map[string][]oracle.Row{"t": got}); diff != "" {
		k.report(diff)
	}
	keys := func(rows []oracle.Row, columns []change.Column, key []int) map[string][]oracle.Row {
		all := make([]oracle.Row, len(rows))
		for n, row := range rows {
			all[n] = oracle.Row{}
			for i, column := range key {
				all[n][fmt.Sprint(i)] = row[columns[column].Name]
			}
		}
		return map[string][]oracle.Row{"keys": all}
	}
	if diff := oracle.Diff(keys(after, fate.Columns, fate.Key), keys(before, old.Columns, old.Key)); fate.KeepsKey && diff != "" {
		k.report(diff)
	}
}

func isOddDate(text *string) bool {
	if text == nil || strings.Trim(*text, "-0:. ") == "" {
		return false
	}
	_, err := time.Parse(time.DateOnly, (*text)[:len(time.DateOnly)])
	return err != nil
}

func withFraction(text *string, scale int) *string {
	if text == nil || scale == 0 {
		return text
	}
	whole, digits, _ := strings.Cut(*text, ".")
	return new(whole + "." + digits + strings.Repeat("0", max(0, scale-len(digits))))
}

// follow reads the log to its end, and reports whether that had rows.
func (k *keeper) follow(visit func(statement.Statement, *catalog.Outcome)) (hasRows bool) {
	file, err := binlog.OpenFile(server.BinlogPath(k.at.File))
	check(k.t, err)
	defer file.Close()
	var e binlog.Event
	check(k.t, file.Next(&e))
	check(k.t, file.SkipTo(k.at.Offset))
	for err = file.Next(&e); err == nil; err = file.Next(&e) {
		switch k.at.Offset = e.Offset + e.Size; e.Type {
		case binlog.QueryEvent:
			k.followQuery(&e, visit)
		case binlog.TableMapEvent:
			k.confirm(&e)
			hasRows = true
		default:
		}
	}
	if !errors.Is(err, io.EOF) {
		k.t.Fatal(err)
	}
	return hasRows
}

func (k *keeper) followQuery(e *binlog.Event, visit func(statement.Statement, *catalog.Outcome)) {
	var query binlog.Query
	check(k.t, query.Parse(e))
	text, session, err := query.Text()
	check(k.t, err)
	mode := session.SQLMode
	if isMariaDB() {
		mode |= statement.MariaDB
	}
	st := statement.Classify(text, string(query.Database), mode)
	if st.Kind != statement.DDL {
		return
	}
	k.script = append(k.script, fmt.Sprintf("%.1500s /* mode %#x, %s, %s */", text, session.SQLMode, session.ClientCharset, session.TimeZone))
	outcome := k.catalog.Follow(catalog.DDL{SQL: text, Database: string(query.Database), Session: session})
	for _, name := range st.Names {
		k.told[name] = outcome.Of(name)
	}
	visit(st, outcome)
}

// confirm requires that rows are published under the very definition that the last effect gave.
func (k *keeper) confirm(e *binlog.Event) {
	_, description, err := binlog.TableMap(e)
	check(k.t, err)
	name, err := rows.Name(description)
	check(k.t, err)
	told := k.told[name]
	if delete(k.told, name); told.Columns == nil {
		return
	}
	known, err := k.catalog.Table(name)
	check(k.t, err)
	plan, err := rows.Compile(description, isMariaDB(), (*rows.Known)(known))
	check(k.t, err)
	want, _ := json.Marshal(change.Definition{Columns: plan.Columns, Key: plan.Key})
	if got, _ := json.Marshal(change.Definition{Columns: told.Columns, Key: told.Key}); string(got) != string(want) {
		k.report(fmt.Sprintf("the effect gave\n%s\nand the rows have\n%s", got, want))
	}
}
