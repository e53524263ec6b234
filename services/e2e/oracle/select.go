package oracle

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
)

// column is what information_schema says of one.
type column struct {
	name, dataType string
	hasCharset     bool
}

// Select returns the rows of every base table in a database, under the table's
// bare name. db must talk utf8mb4.
func Select(ctx context.Context, db *sql.DB, database string) (map[string][]Row, error) {
	definitions := make(map[string][]column)
	var table string
	var c column
	err := Query(ctx, db, []any{&table, &c.name, &c.dataType, &c.hasCharset}, func() error {
		definitions[table] = append(definitions[table], c)
		return nil
	}, `SELECT table_name, column_name, data_type, IFNULL(character_set_name, 'binary') <> 'binary'
		FROM information_schema.columns JOIN information_schema.tables USING (table_schema, table_name)
		WHERE table_schema = ? AND table_type = 'BASE TABLE'`, database)
	if err != nil {
		return nil, fmt.Errorf("list the columns in %s: %w", database, err)
	}
	tables := make(map[string][]Row, len(definitions))
	for table, columns := range definitions {
		if tables[table], err = selectRows(ctx, db, quoteName(database)+"."+quoteName(table), columns); err != nil {
			return nil, fmt.Errorf("select from %s.%s: %w", database, table, err)
		}
	}
	return tables, nil
}

// Query scans each row of a query into targets, and then calls visit.
func Query(ctx context.Context, db *sql.DB, targets []any, visit func() error, query string, args ...any) error {
	result, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer func() { _ = result.Close() }()
	for result.Next() {
		if err := result.Scan(targets...); err != nil {
			return err
		}
		if err := visit(); err != nil {
			return err
		}
	}
	return result.Err()
}

func selectRows(ctx context.Context, db *sql.DB, table string, columns []column) ([]Row, error) {
	expressions, cells, targets := make([]string, len(columns)), make([]sql.NullString, len(columns)), make([]any, len(columns))
	for i, c := range columns {
		expressions[i], targets[i] = c.expression(), &cells[i]
	}
	rows := []Row{}
	err := Query(ctx, db, targets, func() error {
		row := make(Row, len(columns))
		for i, c := range columns {
			if row[c.name] = nil; cells[i].Valid {
				text, err := c.canonical(cells[i].String)
				if err != nil {
					return fmt.Errorf("column %s: %w", c.name, err)
				}
				row[c.name] = &text
			}
		}
		rows = append(rows, row)
		return nil
	}, under("time_zone = '+00:00'", "SELECT")+" "+strings.Join(expressions, ", ")+" FROM "+table)
	return rows, err
}

// under begins a statement that has a setting of its own. MySQL reads the hint,
// and MariaDB the other comment.
func under(setting, verb string) string {
	return fmt.Sprintf("/*M! SET STATEMENT %[1]s FOR */ %[2]s /*+ SET_VAR(%[1]s) */", setting, verb)
}

func quoteName(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

func (c column) expression() string {
	name := quoteName(c.name)
	switch c.dataType {
	case "tinyint", "smallint", "mediumint", "int", "bigint", "decimal", "bit":
		// The sum drops ZEROFILL's padding, and makes a number of a BIT.
		return "CAST(" + name + " + 0 AS CHAR)"
	case "year":
		return "LPAD(" + name + " + 0, 4, '0')"
	case "float", "double":
		// A bare FLOAT prints only six digits, and MariaDB prints no sign for negative zero.
		return fmt.Sprintf("/*M! IF(%[1]s = 0 AND ATAN2(%[1]s, -1) < 0, '-0', */ CAST(%[1]s AS DOUBLE) /*M! ) */", name)
	case "date", "time", "datetime", "timestamp", "json":
		return "CAST(" + name + " AS CHAR)"
	default:
		return name
	}
}

func (c column) canonical(selected string) (string, error) {
	switch {
	case c.dataType == "float" || c.dataType == "double":
		value, err := strconv.ParseFloat(selected, 64)
		if err != nil {
			return "", err
		}
		var atWidth any = value
		if c.dataType == "float" {
			atWidth = float32(value)
		}
		text, err := json.Marshal(atWidth)
		return string(text), err
	case c.hasCharset || c.dataType == "json":
		return selected, nil
	default:
		// Numbers and times are ASCII, which this leaves as it is.
		return CodePoints([]byte(selected)), nil
	}
}

// CodePoints gives each byte as the code point of the same number.
func CodePoints(stored []byte) string {
	points := make([]rune, len(stored))
	for i, b := range stored {
		points[i] = rune(b)
	}
	return string(points)
}
