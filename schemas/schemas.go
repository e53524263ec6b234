// Package schemas holds the definitions of what Tidemark stores.
package schemas

import "embed"

// ClickHouse holds the migrations, as clickhouse/NNNN_name.sql. A released file
// never changes. Every statement can run twice, also at once, since loaders race
// to apply them; {database} stands for Tidemark's database.
//
//go:embed clickhouse/*.sql
var ClickHouse embed.FS
