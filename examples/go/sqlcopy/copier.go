package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"strings"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/consumer"
)

type copier struct {
	db     *sql.DB
	prefix string
	tx     *sql.Tx
	// positions has what this process last read or stored for each source.
	positions map[string]change.ID
}

var _ consumer.Resumer = (*copier)(nil)

func (p *copier) Init(ctx context.Context) error {
	_, err := p.db.ExecContext(ctx, `CREATE TABLE IF NOT EXISTS tidemark_positions (
		source VARBINARY(100) PRIMARY KEY, epoch BIGINT UNSIGNED NOT NULL, gsn BIGINT UNSIGNED NOT NULL) ENGINE=InnoDB`)
	return err
}

func (p *copier) Close(context.Context) error { return p.db.Close() }

func (p *copier) Resume(ctx context.Context, source string) (change.ID, error) {
	// The row is there from the start, so that there is always one to lock.
	if _, err := p.db.ExecContext(ctx, "INSERT IGNORE INTO tidemark_positions VALUES (?, 0, 0)", source); err != nil {
		return change.ID{}, err
	}
	at := change.ID{Source: source}
	err := p.db.QueryRowContext(ctx, "SELECT epoch, gsn FROM tidemark_positions WHERE source = ?", source).Scan(&at.Epoch, &at.GSN)
	p.positions[source] = at
	return at, err
}

// Begin is the fence. A member that was paused or cut off may not know that it has been
// replaced, but it finds that the position is no longer the one that it left.
func (p *copier) Begin(ctx context.Context, tx *consumer.Transaction) (err error) {
	if p.tx, err = p.db.BeginTx(ctx, nil); err != nil {
		return err
	}
	at := change.ID{Source: tx.Position.Source}
	err = p.tx.QueryRowContext(ctx, "SELECT epoch, gsn FROM tidemark_positions WHERE source = ? FOR UPDATE", at.Source).Scan(&at.Epoch, &at.GSN)
	if err == nil && at != p.positions[at.Source] {
		err = consumer.ErrMoved
	}
	if err != nil {
		return errors.Join(err, p.Rollback(ctx, tx))
	}
	return nil
}

func (p *copier) Commit(ctx context.Context, tx *consumer.Transaction) error {
	at := tx.Position
	if _, err := p.tx.ExecContext(ctx, "UPDATE tidemark_positions SET epoch = ?, gsn = ? WHERE source = ?", at.Epoch, at.GSN, at.Source); err != nil {
		return err
	}
	p.positions[at.Source] = at
	return p.tx.Commit()
}

func (p *copier) Rollback(context.Context, *consumer.Transaction) error {
	_ = p.tx.Rollback() // if it fails, the connection is gone and the server rolls back
	return nil
}

// Watermark stores a position that only other tables have moved, before the old one expires from Kafka.
func (p *copier) Watermark(ctx context.Context, w consumer.Watermark) error {
	if w.Position == p.positions[w.Position.Source] {
		return nil
	}
	empty := &consumer.Transaction{Position: w.Position}
	if err := p.Begin(ctx, empty); err != nil {
		return err
	}
	if err := p.Commit(ctx, empty); err != nil {
		return errors.Join(err, p.Rollback(ctx, empty))
	}
	return nil
}

// Insert replaces, since a snapshot may repeat a row.
func (p *copier) Insert(ctx context.Context, c *change.Change, row consumer.Row) error {
	return p.exec(ctx, c, "REPLACE INTO %s SET %s", ", ", c.Table.Columns, row)
}

// Update replaces too, since the row may be one that a snapshot has yet to bring.
func (p *copier) Update(ctx context.Context, c *change.Change, _, after consumer.Row) error {
	return p.Insert(ctx, c, after)
}

func (p *copier) Delete(ctx context.Context, c *change.Change, row consumer.Row) error {
	var key []change.Column
	for _, i := range c.Table.Key {
		key = append(key, c.Table.Columns[i])
	}
	return p.exec(ctx, c, "DELETE FROM %s WHERE %s", " AND ", key, row)
}

func (p *copier) Notice(ctx context.Context, c *change.Change) error {
	if c.Op != change.Truncate {
		log.Printf("%s about %q at %s is not copied: %q", c.Op, c.Table.Shard, c.ID, c.Statement)
		return nil
	}
	_, err := p.tx.ExecContext(ctx, "DELETE FROM "+p.table(c)) // TRUNCATE would commit
	return err
}

// exec runs a statement on the change's table, with "column = value" for some columns.
func (p *copier) exec(ctx context.Context, c *change.Change, format, separator string, columns []change.Column, row consumer.Row) (err error) {
	if len(c.Table.Key) == 0 {
		return errors.New("the table has no primary key: add one, or leave it out of -tables")
	}
	pairs, values := make([]string, len(columns)), make([]any, len(columns))
	for i, column := range columns {
		pairs[i] = quote(column.Name) + " = ?"
		if values[i], err = row.Value(column.Name); err != nil {
			return err
		}
	}
	_, err = p.tx.ExecContext(ctx, fmt.Sprintf(format, p.table(c), strings.Join(pairs, separator)), values...)
	return err
}

func (p *copier) table(c *change.Change) string {
	return quote(p.prefix+c.Table.Shard.Database) + "." + quote(c.Table.Shard.Table)
}

func quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }
