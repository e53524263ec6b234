package consumer

import (
	"github.com/tidemark-cdc/tidemark/sdk/format"
	"github.com/tidemark-cdc/tidemark/sdk/format/avro"
	"github.com/tidemark-cdc/tidemark/sdk/format/canal"
	"github.com/tidemark-cdc/tidemark/sdk/format/columns"
	"github.com/tidemark-cdc/tidemark/sdk/format/debezium"
	"github.com/tidemark-cdc/tidemark/sdk/format/strict"
)

// decoders makes the decoder of each value of the header topic.HeaderFormat.
var decoders = map[string]func() format.Decoder{
	avro.Format:     func() format.Decoder { return new(avro.Decoder) },
	canal.Format:    func() format.Decoder { return new(canal.Decoder) },
	columns.Format:  columns.NewDecoder,
	debezium.Format: debezium.NewDecoder,
	strict.Format:   strict.NewDecoder,
}
