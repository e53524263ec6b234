package main

import (
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/tidemark-cdc/tidemark/services/capture"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/registry"
	"github.com/tidemark-cdc/tidemark/services/tidemark/settings"
)

// formatOptions holds the settings of the formats.
type formatOptions struct {
	choices  settings.List
	debezium settings.List
	canal    canalOptions

	registry, registryPassword string
}

func (o *formatOptions) addFlags(f *pflag.FlagSet) {
	f.Var(&o.choices, "format", "`name` of the format of row changes, or database=name: "+capture.FormatNames()+" (default "+capture.DefaultFormat+")")
	f.StringVar(&o.registry, "schema-registry", "", "`URL` of the registry for avro: https://user@host:8081 (default schemas in Kafka)")
	f.Var(&o.debezium, "debezium", "one of Debezium's settings for debezium-json, as `name=value`, such as decimal.handling.mode=string")
	o.canal.addFlags(f)
}

func (o *formatOptions) config() (cfg capture.Formats, err error) {
	for _, setting := range o.debezium {
		if err := cfg.Debezium.Set(setting); err != nil {
			return cfg, fmt.Errorf("debezium: %w", err)
		}
	}
	if cfg.Canal, err = o.canal.config(); err != nil {
		return cfg, err
	}
	if o.registry != "" {
		if cfg.Registry, err = registry.New(o.registry, o.registryPassword); err != nil {
			return cfg, fmt.Errorf("schema-registry %w", err)
		}
	}
	if err := cfg.Choose(o.choices); err != nil {
		return cfg, err
	}
	return cfg, o.checkUsed(&cfg)
}

// checkUsed refuses a setting that would do nothing: whoever gave it expects other
// records than those that would be published.
func (o *formatOptions) checkUsed(cfg *capture.Formats) error {
	for _, s := range []struct {
		name, format string
		given        bool
	}{
		{"schema-registry", capture.AvroFormat, o.registry != ""},
		{"debezium", capture.DebeziumFormat, len(o.debezium) > 0},
		{"canal-time-zone", capture.StrictFormat, cfg.Canal.Zone != time.UTC},
		{"canal-partition-hash", capture.StrictFormat, len(cfg.Canal.Rules) > 0},
		{"canal-database-hash", capture.StrictFormat, cfg.Canal.NoDatabaseHash},
	} {
		if s.given && !cfg.Uses(s.format) {
			return fmt.Errorf("%s is set, and no database has the format %s: set format to that, or take %[1]s out", s.name, s.format)
		}
	}
	return nil
}
