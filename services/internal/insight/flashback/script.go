package flashback

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/internal/insight/query"
)

const (
	// A script's transaction takes whole ones of the source until it has this many
	// statements, so that a small script is all or nothing and a large one is quick.
	transactionStatements = 10_000
	flushBytes            = 256 << 10
)

const (
	// No literal has a backslash, and without escapes the client leaves those of names alone.
	lenientMode = "NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_BACKSLASH_ESCAPES"
	// strictMode fails where a column no longer takes a value whole.
	strictMode = lenientMode + ",STRICT_ALL_TABLES"

	session = `SET NAMES utf8mb4;
SET time_zone = '+00:00', sql_safe_updates = 0, sql_auto_is_null = 0, foreign_key_checks = 1, unique_checks = 1;
START TRANSACTION;
`
)

// scriptWriter turns changes, in the order in which they are to be applied, into SQL.
type scriptWriter struct {
	statement
	plan   *Plan
	script *Script
	out    io.Writer

	// half is one half of a key change, while holding is set.
	half       change.Change
	holding    bool
	last       transaction
	statements int
	mode       string
}

type transaction struct{ epoch, uow uint64 }

func (w *scriptWriter) begin() {
	p, verb := w.plan, "Undoes"
	if p.Redo {
		verb = "Makes again"
	}
	w.comment("%s changes of the source %s from %s to %s.", verb, w.script.Source, query.ShowInstant(p.First, time.UTC), query.ShowInstant(p.Last, time.UTC))
	w.comment("Apply it with: mysql < FILE. Without --force, an error ends it and rolls back its open transaction.")
	for _, warning := range p.Warnings {
		w.comment("Warning: %s.", warning)
	}
	w.add(session)
}

// comment escapes line breaks, so that names stay in it.
func (w *scriptWriter) comment(format string, args ...any) {
	w.add("-- ", printable(fmt.Sprintf(format, args...)), "\n")
}

func printable(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return text
	}
	quoted := strconv.Quote(text)
	return quoted[1 : len(quoted)-1]
}

func (w *scriptWriter) change(c *change.Change) error {
	if !c.Whole() {
		return fmt.Errorf("the change %s to %s was logged only in part (binlog_row_image was not FULL); choose changes without it", c.ID, c.Table.Shard)
	}
	before, after := &c.Before, &c.After
	switch {
	case w.holding && (!c.KeyChange || c.Op == w.half.Op || c.UOW != w.half.UOW):
		return w.unpaired()
	case w.holding && c.Op == change.Delete:
		w.holding, after = false, &w.half.After
	case w.holding:
		w.holding, before = false, &w.half.Before
	case c.KeyChange:
		w.half.CopyFrom(c)
		w.holding = true
		return nil
	}
	if !w.plan.Redo {
		before, after = after, before
	}
	if t := (transaction{c.Epoch, c.UOW}); t != w.last {
		if w.last = t; w.statements >= transactionStatements {
			w.add("COMMIT;\nSTART TRANSACTION;\n")
			w.statements = 0
		}
	}
	t, mode := w.script.tables[c.Table.Version()], strictMode
	if t.odd(before) || t.odd(after) {
		mode = lenientMode
	}
	if mode != w.mode {
		w.mode = mode
		w.add("SET sql_mode = '", mode, "';\n")
	}
	for _, child := range t.children {
		if !w.plan.Redo && child.clears(before, after) {
			w.set(w.text, w.plan.lose(t.Shard, child.cleared))
		}
	}
	if t.write(&w.statement, before, after) {
		w.check(t, c, before.Len() == 0)
		w.statements++
	}
	if w.err != nil {
		return fmt.Errorf("the change %s to %s: %w", c.ID, c.Table.Shard, w.err)
	}
	if len(w.text) < flushBytes {
		return nil
	}
	return w.flush()
}

func (w *scriptWriter) unpaired() error {
	return fmt.Errorf("history has only half of the key change %s; `tidemark incidents` shows whether rows are missing", w.half.ID)
}

// check ends a statement, and deals with its having changed no row. Outside a stored
// program, the way to fail with a message is to set a variable to it.
func (w *scriptWriter) check(t *table, c *change.Change, insert bool) {
	switch {
	case w.plan.request.SkipConflicts:
		if insert {
			w.add(" ON DUPLICATE KEY UPDATE ", t.written[0].quoted, " = ", t.written[0].quoted)
		}
		w.add(";\nSELECT ")
		w.text = appendText(w.text, []byte(printable(fmt.Sprintf("%s %s %s", c.ID, c.Table.Shard, c.AppendKey(nil)))))
		w.add(" AS skipped FROM DUAL WHERE ROW_COUNT() = 0;\n")
	case insert: // which fails by itself
		w.add(";\n")
	default:
		w.add(";\nSET sql_mode = IF(ROW_COUNT() = 1, @@sql_mode, ")
		var room [128]byte
		w.text = appendText(w.text, append(topic.AppendID(append(room[:0], "conflict: the row of "...), c.ID), " has changed"...))
		w.add(");\n")
	}
}

func (w *scriptWriter) flush() error {
	_, err := w.out.Write(w.text)
	w.text = w.text[:0]
	return err
}

func (w *scriptWriter) end() error {
	if w.holding {
		return w.unpaired()
	}
	w.add("COMMIT;\n")
	return w.flush()
}
