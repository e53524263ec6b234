package clickhouse

import (
	"context"
	"fmt"
	"io"
	"reflect"
	"time"
)

// Ask runs a user's statement in Tidemark's database, and visits each row of the
// result with its columns' names. NULL is nil.
func Ask(ctx context.Context, cfg Config, query string, visit func(names []string, values []any) error) error {
	const patience = 24 * time.Hour // the user can interrupt
	options := cfg.options()
	options.Auth.Database, options.ReadTimeout = cfg.Database, patience
	conn, err := open(ctx, cfg, options)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := eachOfAnyType(ctx, conn, query, visit); err != nil {
		return fmt.Errorf("the query failed: %w", err)
	}
	return nil
}

func eachOfAnyType(ctx context.Context, conn Conn, query string, visit func([]string, []any) error) error {
	rows, err := conn.Query(ctx, query)
	if err == io.EOF { //nolint:errorlint // bare, it means a statement with no result; wrapped, a lost connection
		return nil
	}
	if err != nil {
		return err
	}
	defer rows.Close()
	names, types := rows.Columns(), rows.ColumnTypes()
	for rows.Next() {
		values := make([]any, len(types))
		for i, t := range types {
			if values[i] = new(any); t.ScanType() != nil {
				values[i] = reflect.New(t.ScanType()).Interface()
			}
		}
		if err := rows.Scan(values...); err != nil {
			return err
		}
		for i, target := range values {
			values[i] = pointee(target)
		}
		if err := visit(names, values); err != nil {
			return err
		}
	}
	return rows.Err()
}

// pointee follows pointers to plain values. It keeps the last one to a value
// whose methods need it, as those of a big.Int do.
func pointee(target any) any {
	v := reflect.ValueOf(target)
	for v.Kind() == reflect.Pointer && !v.IsNil() && v.NumMethod() == 0 {
		v = v.Elem()
	}
	if v.Kind() == reflect.Pointer && v.IsNil() {
		return nil
	}
	return v.Interface()
}
