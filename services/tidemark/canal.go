package main

import (
	"fmt"

	"github.com/spf13/pflag"

	"github.com/tidemark-cdc/tidemark/sdk/format/strict"
	"github.com/tidemark-cdc/tidemark/services/tidemark/settings"
)

// canalOptions holds the settings of canal-json-strict.
type canalOptions struct {
	zone          string
	partitionHash settings.List
	databaseHash  bool
}

func (o *canalOptions) addFlags(f *pflag.FlagSet) {
	f.StringVar(&o.zone, "canal-time-zone", "UTC", "`zone` in which canal-json-strict gives TIMESTAMP: that of Canal's JVM, such as Asia/Shanghai")
	f.Var(&o.partitionHash, "canal-partition-hash", "`rules` of canal.mq.partitionHash for canal-json-strict, such as '.*\\..*:$pk$' (default: every row in partition 0, as in Canal)")
	f.BoolVar(&o.databaseHash, "canal-database-hash", true, "canal.mq.database.hash for canal-json-strict: the database's name enters a row's hash")
}

func (o *canalOptions) config() (cfg strict.Settings, err error) {
	cfg.NoDatabaseHash = !o.databaseHash
	if cfg.Zone, err = strict.ParseZone(o.zone); err != nil {
		return cfg, fmt.Errorf("canal-time-zone: %w", err)
	}
	if cfg.Rules, err = strict.ParseRules(o.partitionHash.String()); err != nil {
		return cfg, fmt.Errorf("canal-partition-hash: %w", err)
	}
	return cfg, nil
}
