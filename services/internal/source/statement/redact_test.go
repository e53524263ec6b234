package statement_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/statement"
	"github.com/tidemark-cdc/tidemark/services/internal/source/statement/lex"
)

func TestRedact(t *testing.T) {
	for _, c := range []struct {
		sql, want string
		mode      uint64
		unsure    bool
	}{
		{sql: "ALTER TABLE `t` ADD c DECIMAL(10, 2) DEFAULT 12.5e-3 COMMENT 'it''s'", want: "ALTER TABLE `t` ADD c DECIMAL(10, 2) DEFAULT ?.?-? COMMENT '?'"},
		{sql: "/* a */ ALTER /*!50100 TABLE */ t -- b\n# c\nFORCE", want: "ALTER TABLE t FORCE"},
		{sql: `DEFAULT x'1f', 0x1f, _latin1"v", CHAR(118, 97, 108), TIME(123456)`, want: `DEFAULT x'?', ?, _latin1'?', CHAR(?, ?, ?), TIME(?)`},
		{sql: `ADD "c" INT COMMENT 'v'`, mode: lex.ANSIQuotes, want: `ADD "c" INT COMMENT '?'`},
		{sql: `COMMENT 'a\', DEFAULT 'v'`, want: "COMMENT …"},
		{sql: `COMMENT 'a\' v', b`, mode: lex.NoBackslashEscapes, want: "COMMENT …"},
		{sql: "ADD `c v", want: "ADD …"},
		{sql: "ADD [a'b] CHAR DEFAULT 'v'", want: "ADD …"},
		{sql: "ADD `c` CHAR DEFAULT 'v'", unsure: true, want: "ADD …"},
	} {
		if got := statement.Redact([]byte(c.sql), c.mode, !c.unsure); got != c.want {
			t.Errorf("%s\ngives %s\n want %s", c.sql, got, c.want)
		}
	}
}

// FuzzRedact writes a string as a server in one mode would, and redacts it in any other.
func FuzzRedact(f *testing.F) {
	f.Add(`a\`, `'b`, true, false, "DEFAULT (1) /* c")
	f.Add("*/ `", `"#`, false, true, "`a` \"b\" $$")
	f.Fuzz(func(t *testing.T, before, after string, escapes, readAsEscaping bool, rest string) {
		const secret = "zq7secret"
		if strings.Contains(rest, secret) {
			return
		}
		quote := func(text string) string {
			if escapes {
				return "'" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(text) + "'"
			}
			return "'" + strings.ReplaceAll(text, "'", "''") + "'"
		}
		var mode uint64
		if !readAsEscaping {
			mode = lex.NoBackslashEscapes
		}
		sql := []byte("ALTER TABLE d.t COMMENT " + quote(before) + ", ADD c TEXT DEFAULT " + quote(before+secret+after) + " " + rest)
		if got := statement.Redact(sql, mode, true); strings.Contains(got, secret) {
			t.Fatalf("%s gives %s", sql, got)
		}
		statement.MovesOf(sql, "", mode)
	})
}

func TestMovesOf(t *testing.T) {
	name := func(table string) change.Name { return change.Name{Database: "d", Table: table} }
	for sql, want := range map[string]statement.Moves{
		"ALTER TABLE t FROBNICATE, CHANGE COLUMN IF EXISTS t.a `b c` INT COMMENT 'CHANGE x y', RENAME COLUMN d TO e, DROP f, DROP INDEX g, ALTER h DROP DEFAULT, RENAME u": {
			Table: name("t"), RenamedColumns: []statement.ColumnRename{{"a", "b c"}, {"d", "e"}}, DroppedColumns: []string{"f"}, Renames: []statement.Rename{{name("t"), name("u")}},
		},
		"CREATE TABLE t (LIKE u)":                         {Table: name("t"), Copies: []statement.Rename{{name("u"), name("t")}}},
		"CREATE TABLE t (a INT) START TRANSACTION":        {Table: name("t"), FromQuery: true},
		"ALTER TABLE t EXCHANGE PARTITION p WITH TABLE u": {Table: name("t"), Copies: []statement.Rename{{name("t"), name("u")}, {name("u"), name("t")}}},
		"DROP DATABASE d":                                 {Dropped: []change.Name{{Database: "d"}}},
	} {
		if got := statement.MovesOf([]byte(sql), "d", 0); !reflect.DeepEqual(got, want) {
			t.Errorf("%s\ngives %+v\n want %+v", sql, got, want)
		}
	}
}
