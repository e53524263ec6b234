package main

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
)

const (
	shopDatabase = "shop"
	// Ids of customers and products run from 1 to this, as shop.sql inserts them.
	catalogueSize = 4
	tradeInterval = 400 * time.Millisecond
)

//go:embed shop.sql
var shopSchema string

// trade commits one transaction at a time, slowly enough to read, until ctx ends.
func trade(ctx context.Context, db *sql.DB) error {
	for {
		// Never cut a transaction short: the summary needs to know its outcome.
		if err := transact(context.WithoutCancel(ctx), db, nextSale()); err != nil {
			return fmt.Errorf("run the shop: %w", err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(tradeInterval):
		}
	}
}

// nextSale returns the statements of something that happens in a shop.
func nextSale() []string {
	customer, product := 1+rand.IntN(catalogueSize), 1+rand.IntN(catalogueSize)
	switch dice := rand.IntN(20); {
	case dice < 8:
		return []string{
			fmt.Sprintf("INSERT INTO shop.orders (customer_id, product_id, total) "+
				"SELECT %d, id, price FROM shop.products WHERE id = %d", customer, product),
			fmt.Sprintf("UPDATE shop.products SET stock = IF(stock > 1, stock - 1, 100) WHERE id = %d", product),
		}
	case dice < 13:
		return []string{"UPDATE shop.orders SET status = 'paid' WHERE status = 'new' ORDER BY id LIMIT 1"}
	case dice < 17:
		return []string{"UPDATE shop.orders SET status = 'shipped', delivery = JSON_OBJECT('carrier', 'ferry', 'days', 1 + id % 4) " +
			"WHERE status = 'paid' ORDER BY id LIMIT 1"}
	case dice < 19:
		return []string{"DELETE FROM shop.orders WHERE status = 'new' ORDER BY id DESC LIMIT 1"}
	default:
		return []string{fmt.Sprintf("UPDATE shop.products SET price = LEAST(ROUND(price * 1.05, 2), 999) WHERE id = %d", product)}
	}
}

func transact(ctx context.Context, db *sql.DB, statements []string) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	for _, statement := range statements {
		if _, err := tx.ExecContext(ctx, statement); err != nil {
			return errors.Join(err, tx.Rollback())
		}
	}
	return tx.Commit()
}
