package main

import (
	"fmt"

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
	return cfg, nil
}
