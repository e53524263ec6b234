package rows

import (
	"fmt"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/value"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/charset"
)

// setFixedString describes CHAR, BINARY, ENUM and SET, which are logged as one
// type with the real one in the parameters.
func (d *description) setFixedString(realType, size int) error {
	// Two bits that are set in each real type hold, inverted, the top of the size.
	const borrowed = 0x30
	size |= (^realType & borrowed) << 4
	switch byte(realType | borrowed) {
	case mysql.MYSQL_TYPE_ENUM:
		d.encoding, d.size = asEnum, size
		return d.setLabels(change.Enum, &d.meta.enumLabels)
	case mysql.MYSQL_TYPE_SET:
		d.encoding, d.size = asSet, size
		return d.setLabels(change.Set, &d.meta.setLabels)
	case mysql.MYSQL_TYPE_STRING:
		return d.setString(change.Char, size)
	default:
		return d.require(false)
	}
}

func (d *description) setString(text change.Type, maxBytes int) error {
	if err := d.setText(text, &d.meta.texts); err != nil {
		return err
	}
	if d.prefix = 1; maxBytes > 255 {
		d.prefix = 2
	}
	if d.encoding == asCompressed {
		maxBytes = max(0, maxBytes-compressionHeaderBytes)
	}
	if d.Type == change.Binary {
		d.encoding = asPaddedBytes
	}
	d.Length = maxBytes / d.charset.MaxBytes()
	if maxBytes%d.charset.MaxBytes() != 0 && !d.meta.described() {
		return d.mismatch(fmt.Sprintf("a %s of %d bytes", text, maxBytes))
	}
	return nil
}

// setText chooses between two types that only their character set tells apart.
func (d *description) setText(text change.Type, from *collations) (err error) {
	if d.borrows(from.logged()) {
		d.charset, err = d.knownCharset(text)
	} else {
		d.charset, err = takeCharset(from)
	}
	switch {
	case err != nil:
	case d.charset == charset.Binary:
		d.Type = binaryTwins[text]
	default:
		d.Type, d.Charset = text, d.charset.Name()
	}
	return err
}

func takeCharset(from *collations) (*charset.Charset, error) {
	id, err := from.take()
	if err != nil {
		return nil, err
	}
	set, ok := charset.ByCollation(uint64(id))
	if !ok {
		return nil, fmt.Errorf("collation %d is unknown to this release: give the column a built-in collation, or exclude the table", id)
	}
	return set, nil
}

// skipCharset passes over the entry of a type that is always binary.
func (d *description) skipCharset() (err error) {
	if d.charset = charset.Binary; !d.borrows(d.meta.texts.logged()) {
		_, err = d.meta.texts.take()
	}
	return err
}

func (d *description) setLabels(kind change.Type, lists *[][][]byte) error {
	if err := d.require(d.size >= 1 && d.size <= 8); err != nil {
		return err
	}
	if err := d.setText(kind, &d.meta.labelled); err != nil {
		return err
	}
	if d.borrows(*lists != nil) {
		if !d.hidden && (d.known.Type != kind || labelBytes(kind, len(d.known.Labels)) != d.size) {
			return d.mismatch(fmt.Sprintf("%s values of %d bytes", kind, d.size))
		}
		for _, label := range d.known.Labels {
			d.addLabel(charset.UTF8, []byte(label))
		}
	} else {
		stored, err := take(lists, "labels")
		if err != nil {
			return err
		}
		for _, label := range stored {
			d.addLabel(d.charset, label)
		}
	}
	d.labels = value.NewLabels(d.Labels, kind == change.Set)
	return d.require(kind == change.Enum || len(d.Labels) <= 8*d.size)
}

func (d *description) addLabel(in *charset.Charset, label []byte) {
	text, _ := in.AppendUTF8(nil, label)
	d.Labels = append(d.Labels, string(text))
}

// labelBytes returns the size of a value of an ENUM or a SET with so many labels.
func labelBytes(kind change.Type, count int) int {
	switch {
	case kind == change.Enum && count > 255:
		return 2
	case kind == change.Enum:
		return 1
	case count > 32:
		return max(8, bitmapBytes(count))
	default:
		return bitmapBytes(count)
	}
}
