package main

import (
	"github.com/spf13/pflag"

	"github.com/tidemark-cdc/tidemark/services/capture"
	"github.com/tidemark-cdc/tidemark/services/tidemark/settings"
)

// formatOptions holds the settings of the formats.
type formatOptions struct {
	choices settings.List
}

func (o *formatOptions) addFlags(f *pflag.FlagSet) {
	f.Var(&o.choices, "format", "`name` of the format of row changes, or database=name: "+capture.FormatNames()+" (default "+capture.DefaultFormat+")")
}

func (o *formatOptions) config() (cfg capture.Formats, err error) {
	if err := cfg.Choose(o.choices); err != nil {
		return cfg, err
	}
	return cfg, nil
}
