// Command sqlcopy copies tables into another MySQL, each transaction exactly once.
//
//	COPY_DSN='user:password@tcp(host:3306)/meta' sqlcopy -kafka localhost:9092 -tables 'shop.*'
//
// The tables must be there already, under their physical names, with a primary key and
// no generated column. The position of each source is stored in the DSN's database, in
// the same transaction as the rows. Run it under a supervisor: it ends on any error.
package main

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"log"
	"maps"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/go-sql-driver/mysql"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/consumer"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	brokers := flag.String("kafka", "localhost:9092", "brokers, with commas between them")
	namespace := flag.String("namespace", "cdc", "Tidemark's namespace")
	group := flag.String("group", "sqlcopy", "consumer group")
	tables := flag.String("tables", "*.*", "patterns of tables, with commas between them")
	prefix := flag.String("prefix", "", "put before the name of each database")
	torn := flag.Bool("accept-torn", false, "copy what there is of a transaction whose end capture has lost")
	flag.Parse()
	db, err := open(os.Getenv("COPY_DSN"))
	if err != nil {
		return err
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return consumer.RunTransactions(ctx, consumer.Config{
		Brokers: strings.Split(*brokers, ","), Namespace: topic.Namespace(*namespace), Group: *group, Tables: strings.Split(*tables, ","),
		AcceptTorn: *torn,
	}, &copier{db: db, prefix: *prefix, positions: map[string]change.ID{}})
}

func open(dsn string) (*sql.DB, error) {
	cfg, err := mysql.ParseDSN(dsn)
	if err != nil || cfg.DBName == "" { // the error could quote the password
		return nil, errors.New("set COPY_DSN to the target, as in user:password@tcp(host:3306)/database")
	}
	session := map[string]string{
		"time_zone":          "'+00:00'",
		"sql_mode":           "'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES'",
		"foreign_key_checks": "0",
		// No locks on gaps, over which members with different sources would deadlock.
		"transaction_isolation": "'READ-COMMITTED'",
		// A member that hangs inside a transaction holds up its successor this many seconds.
		"wait_timeout": "30",
	}
	maps.Copy(session, cfg.Params)
	cfg.Params = session
	connector, err := mysql.NewConnector(cfg)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}
