package mysql

import (
	"regexp"
	"slices"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// ForeignKey is a key through which a change to Parent changes rows of Child.
// MySQL does not log those rows.
type ForeignKey struct {
	Parent, Child               change.Name
	ParentColumns, ChildColumns []string
	// DeletesChild says that deleting a parent row deletes its children, and
	// ClearsChild that it sets their columns to NULL.
	DeletesChild, ClearsChild bool
	// UpdatesChild says that changing ParentColumns changes ChildColumns.
	UpdatesChild bool
}

// CascadingKeys returns the foreign keys that now cascade or set NULL.
func (c *Conn) CascadingKeys() (keys []ForeignKey, err error) {
	cascades, err := c.Cascades()
	for _, cascade := range cascades {
		keys = append(keys, cascade.ForeignKey)
	}
	return keys, err
}

// Cascade is a key with what only a writer needs to know of it.
type Cascade struct {
	ForeignKey
	// ClearsOnUpdate says that the children do not follow an update, or may not.
	ClearsOnUpdate bool
}

// Cascades is CascadingKeys for a writer.
func (c *Conn) Cascades() ([]Cascade, error) {
	rows, err := c.Query(`
		SELECT REFERENCED_TABLE_SCHEMA AS parent_database, REFERENCED_TABLE_NAME AS parent, REFERENCED_COLUMN_NAME AS parent_column,
			TABLE_SCHEMA AS child_database, TABLE_NAME AS child, COLUMN_NAME AS child_column, CONSTRAINT_NAME AS name
		FROM information_schema.KEY_COLUMN_USAGE WHERE REFERENCED_TABLE_NAME IS NOT NULL
		ORDER BY TABLE_SCHEMA, TABLE_NAME, CONSTRAINT_NAME, ORDINAL_POSITION`)
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	var ids []keyID
	keys := map[keyID]*ForeignKey{}
	for _, row := range rows {
		id := keyIDOf(row)
		if keys[id] == nil {
			ids = append(ids, id)
			keys[id] = &ForeignKey{Parent: change.Name{Database: row["parent_database"], Table: row["parent"]}, Child: id.child}
		}
		keys[id].ParentColumns = append(keys[id].ParentColumns, row["parent_column"])
		keys[id].ChildColumns = append(keys[id].ChildColumns, row["child_column"])
	}
	rules, err := c.keyRules(ids)
	if err != nil {
		return nil, err
	}
	var cascading []Cascade
	for _, id := range ids {
		key := *keys[id]
		rule, known := rules[id]
		if !known { // a needless notice is better than a missed one
			rule = keyRule{"CASCADE", "CASCADE"}
		}
		key.DeletesChild, key.ClearsChild = rule.onDelete == "CASCADE", rule.onDelete == "SET NULL"
		key.UpdatesChild = slices.Contains([]string{"CASCADE", "SET NULL"}, rule.onUpdate)
		if key.DeletesChild || key.ClearsChild || key.UpdatesChild {
			cascading = append(cascading, Cascade{key, !known || rule.onUpdate == "SET NULL"})
		}
	}
	return cascading, nil
}

type keyID struct {
	child change.Name
	name  string
}

func keyIDOf(row Row) keyID {
	return keyID{change.Name{Database: row["child_database"], Table: row["child"]}, row["name"]}
}

type keyRule struct{ onDelete, onUpdate string }

func (c *Conn) keyRules(ids []keyID) (map[keyID]keyRule, error) {
	if c.MariaDB() {
		return c.printedKeyRules(ids)
	}
	rows, err := c.Query(`SELECT CONSTRAINT_SCHEMA AS child_database, TABLE_NAME AS child, CONSTRAINT_NAME AS name,
		DELETE_RULE AS on_delete, UPDATE_RULE AS on_update FROM information_schema.REFERENTIAL_CONSTRAINTS`)
	rules := make(map[keyID]keyRule, len(rows))
	for _, row := range rows {
		rules[keyIDOf(row)] = keyRule{row["on_delete"], row["on_update"]}
	}
	return rules, err
}

const keyAction = `(CASCADE|SET NULL|SET DEFAULT|NO ACTION|RESTRICT)`

// Some versions do not escape a backquote in a name, so this relies on the ends of the line.
var printedKey = regexp.MustCompile("(?m)^  CONSTRAINT `(.+?)` FOREIGN KEY " + `\(.*\)(?: ON DELETE ` + keyAction + `)?(?: ON UPDATE ` + keyAction + `)?,?$`)

// printedKeyRules reads SHOW CREATE TABLE, because MariaDB shows an account that
// has only SELECT an empty REFERENTIAL_CONSTRAINTS.
func (c *Conn) printedKeyRules(ids []keyID) (map[keyID]keyRule, error) {
	rules, read := map[keyID]keyRule{}, map[change.Name]bool{}
	for _, id := range ids {
		if read[id.child] {
			continue
		}
		read[id.child] = true
		row, err := c.queryRow("SET STATEMENT sql_mode = '', sql_quote_show_create = ON FOR SHOW CREATE TABLE " + QuoteTable(id.child))
		// The table may have gone since it was listed, or only some of its columns be visible.
		if err != nil && !isDenied(err) && !HasCode(err, gomysql.ER_NO_SUCH_TABLE, gomysql.ER_BAD_DB_ERROR) {
			return nil, err
		}
		for _, key := range printedKey.FindAllStringSubmatch(row["Create Table"], -1) {
			for _, name := range []string{key[1], strings.ReplaceAll(key[1], "``", "`")} {
				rules[keyID{id.child, name}] = keyRule{key[2], key[3]}
			}
		}
	}
	return rules, nil
}
