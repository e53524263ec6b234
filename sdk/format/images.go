package format

import (
	"fmt"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/internal/details"
	"github.com/tidemark-cdc/tidemark/sdk/internal/jsontext"
)

// ReadImages fills the rows of a row change, which has its Op and its Table, from
// what history holds of it. It is the reverse of Images.Render.
func ReadImages(c *change.Change, images *change.Images) error {
	var in jsontext.Reader
	read := func(image []byte, present bool, reader func()) error {
		if in.Reset(image); present {
			reader()
		}
		in.End()
		if err := in.Err(); err != nil {
			return fmt.Errorf("the rows of the change %s are damaged: %w", c.ID, err)
		}
		return nil
	}
	c.Before.Reset()
	c.After.Reset()
	if err := read(images.Before, c.Op.HasBefore(), func() { details.ReadRow(&in, c.Table, &c.Before) }); err != nil {
		return err
	}
	if err := read(images.After, c.Op.HasAfter(), func() { details.ReadRow(&in, c.Table, &c.After) }); err != nil {
		return err
	}
	return read(images.Exact, len(images.Exact) > 0, func() { new(details.Reader).ReadExact(&in, c) })
}
