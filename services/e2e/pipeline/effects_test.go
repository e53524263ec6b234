package pipeline_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// effects spells those in history after a gsn, and checks that rows carry the definition that the last one gave.
func (p *pipe) effects(after uint64) (all []string) {
	p.t.Helper()
	p.gather()
	told := map[string]*change.Definition{}
	for line := range strings.Lines(p.query(fmt.Sprintf(`SELECT op, concat(shard_database, '.', shard_table), table_version, exact
		FROM @.history WHERE gsn > %d ORDER BY gsn FORMAT TSVRaw`, after))) {
		cells := append(strings.Split(strings.TrimSpace(line), "\t"), "")
		op, name, version, exact := cells[0], cells[1], cells[2], cells[3]
		if definition := told[name]; version != "0" && definition != nil {
			table, err := change.NewTable(*definition)
			if must(p.t, err); fmt.Sprint(uint64(table.Version())) != version {
				p.t.Errorf("a row of %s does not have the definition %+v", name, definition)
			}
		}
		if op == "DDL" || op == "STATEMENT" && exact != "" {
			effect, err := change.ParseEffect([]byte(exact))
			must(p.t, err)
			told[name] = effect.Table
			all = append(all, strings.ReplaceAll(strings.ReplaceAll(name+spellEffect(effect), p.name+".", ""), p.name, "@"))
		}
	}
	return all
}

func spellEffect(e *change.Effect) (text string) {
	switch {
	case e.Gone:
		return " gone"
	case e.Empty:
		return " empty"
	case e.From == nil:
		return " from nowhere"
	}
	for i, c := range e.Columns {
		switch text += " " + e.Table.Columns[i].Name; {
		case c.Unstated:
			text += "?"
		case c.Fill != nil:
			text += "=" + *c.Fill
		case c.Was == "":
			text += "=NULL"
		case c.Was != e.Table.Columns[i].Name:
			text += "<" + c.Was
		}
	}
	if e.Columns != nil && !e.KeepsKey {
		text += ", rekeyed"
	}
	return " from " + e.From.Shard.String() + ":" + text
}

func TestMatrixNoticesSayWhatBecameOfTheRows(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.exec("CREATE TABLE a (id INT PRIMARY KEY, n INT); CREATE TABLE hidden (id INT); CREATE DATABASE " + p.name + "_far")
	args := []string{"--start", "latest", "--exclude", p.name + ".hidden*"}
	capture := p.capture(args...)
	p.loader()
	p.awaitCapture()
	var want []string
	step := func(script string, effects ...string) {
		p.exec(strings.ReplaceAll(script, "@", p.name))
		want = append(want, effects...)
	}
	step("CREATE TABLE b LIKE a; INSERT INTO b VALUES (1, 1); CREATE TABLE c AS SELECT id FROM b", "b empty", "c empty")
	step("ALTER TABLE a CHANGE n m BIGINT FIRST, ADD n DECIMAL(3,1) DEFAULT 2, ADD r INT DEFAULT (1 + 1); INSERT INTO a (id) VALUES (1)", "a from a: m<n id n=2.0 r?")
	step("RENAME TABLE b TO spare, c TO b, spare TO c; INSERT INTO b VALUES (2)", "b from c: id", "spare gone", "c from b: id n")
	step("ALTER TABLE b ADD PRIMARY KEY (id), ADD x INT, RENAME @_far.b; CREATE INDEX i ON c (n)", "b gone", "@_far.b from b: id x=NULL, rekeyed", "c from c: id n")
	step("RENAME TABLE a TO hidden2, hidden TO a; DROP TABLE a; DROP DATABASE @_far", "a from nowhere", "a gone", "@_far. gone")

	const copyAndSwap = "; INSERT IGNORE INTO _c_gho (id) SELECT id FROM c; RENAME TABLE c TO _c_del, _c_gho TO c; DROP TABLE _c_del"
	step("CREATE TABLE _c_gho LIKE c; ALTER TABLE _c_gho ADD b INT DEFAULT 9, MODIFY id BIGINT; ALTER TABLE _c_gho ADD t TIMESTAMP NULL DEFAULT NOW()"+copyAndSwap,
		"c from c: id n b=9 t?")
	step("CREATE TABLE _c_gho LIKE c; ALTER TABLE _c_gho CHANGE n m INT, MODIFY b TINYINT, DROP t"+copyAndSwap, "c from c: id m? b?")
	step("CREATE TABLE _c_gho LIKE c; ALTER TABLE _c_gho ADD UNIQUE (m)"+copyAndSwap, "c from c:")
	// The two steps of a swap, with a restart between.
	step("CREATE TABLE _c_gho LIKE c; ALTER TABLE _c_gho ADD z CHAR(2) NOT NULL DEFAULT 'z '; ALTER TABLE c RENAME _c_del")
	p.awaitCapture()
	capture.Kill()
	p.capture(args...)
	step("ALTER TABLE _c_gho RENAME c; INSERT INTO c (id) VALUES (7)", "c from c: id m b z=z")
	step("CREATE TABLE _c_new LIKE c; DROP TABLE c; RENAME TABLE _c_new TO c", "c gone", "c from nowhere")

	step("CREATE TABLE parts (id INT) PARTITION BY HASH (id) PARTITIONS 2; ALTER TABLE parts TRUNCATE PARTITION p0", "parts empty", "parts from parts: id")
	if got, want := strings.Join(p.effects(0), "\n"), strings.Join(want, "\n"); got != want {
		t.Errorf("the effects are\n%s\nwant\n%s", got, want)
	}

	// A row shows that the catalogue is out of date. The effect is unknown, unless the table was read again in time.
	before := last(p.awaitCapture()).GetGsn()
	p.exec("SET sql_log_bin = 0; ALTER TABLE c ADD y INT; SET sql_log_bin = 1; INSERT INTO c (id) VALUES (8); ALTER TABLE c DROP b")
	if got := fmt.Sprint(p.effects(before)); got != "[c from c:]" && got != "[c from c: id m z y]" {
		t.Errorf("after unlogged DDL the effect is %s", got)
	}
	must(t, p.gather().check())
}

func TestAnEffectTooLargeForItsTopicOverflows(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	made, err := p.admin().CreateTopics(t.Context(), 1, 1, map[string]*string{"max.message.bytes": new("20000")}, p.namespace.Notices(p.name))
	must(t, err)
	must(t, made.Error())
	p.capture("--start", "latest")
	p.loader()
	labels := make([]string, 60)
	for i := range labels {
		labels[i] = fmt.Sprintf("'%0200d'", i)
	}
	p.exec("CREATE TABLE t (e ENUM(" + strings.Join(labels, ",") + "), f ENUM(" + strings.Join(labels, ",") + "))")
	created := last(p.awaitCapture()).GetGsn()
	p.exec("ALTER TABLE t ADD n INT DEFAULT 1")
	if got := fmt.Sprint(p.effects(created)); got != "[t from t: e f n=1]" {
		t.Errorf("the effects are %s", got)
	}
	must(t, p.gather().check())
	if notices := p.published(); notices[len(notices)-1].Type != "OVERFLOW" {
		t.Errorf("the notice has the type %s", notices[len(notices)-1].Type)
	}
}
