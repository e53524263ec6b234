package mysql

import "github.com/tidemark-cdc/tidemark/sdk/change"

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
func (c *Conn) CascadingKeys() ([]ForeignKey, error) {
	rows, err := c.Query(`
		SELECT k.REFERENCED_TABLE_SCHEMA AS parent_database, k.REFERENCED_TABLE_NAME AS parent, k.REFERENCED_COLUMN_NAME AS parent_column,
			k.TABLE_SCHEMA AS child_database, k.TABLE_NAME AS child, k.COLUMN_NAME AS child_column,
			CAST(k.ORDINAL_POSITION AS CHAR) AS ordinal, r.DELETE_RULE AS on_delete, r.UPDATE_RULE AS on_update
		FROM information_schema.REFERENTIAL_CONSTRAINTS r
		JOIN information_schema.KEY_COLUMN_USAGE k USING (CONSTRAINT_SCHEMA, CONSTRAINT_NAME, TABLE_NAME, REFERENCED_TABLE_NAME)
		WHERE r.DELETE_RULE IN ('CASCADE', 'SET NULL') OR r.UPDATE_RULE IN ('CASCADE', 'SET NULL')
		ORDER BY k.TABLE_SCHEMA, k.TABLE_NAME, k.CONSTRAINT_NAME, k.ORDINAL_POSITION`)
	var keys []ForeignKey
	for _, row := range rows {
		if row["ordinal"] == "1" || keys == nil {
			keys = append(keys, ForeignKey{
				Parent:       change.Name{Database: row["parent_database"], Table: row["parent"]},
				Child:        change.Name{Database: row["child_database"], Table: row["child"]},
				DeletesChild: row["on_delete"] == "CASCADE",
				ClearsChild:  row["on_delete"] == "SET NULL",
				UpdatesChild: row["on_update"] == "CASCADE" || row["on_update"] == "SET NULL",
			})
		}
		key := &keys[len(keys)-1]
		key.ParentColumns = append(key.ParentColumns, row["parent_column"])
		key.ChildColumns = append(key.ChildColumns, row["child_column"])
	}
	return keys, err
}
