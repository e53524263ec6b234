package flashback

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/jsonb"
)

// delicate finds what may be a double that MySQL's JSON parser would round wrongly.
var delicate = regexp.MustCompile(`[0-9]e|[0-9.]{17}`)

// appendJSON builds a document value by value where parsing its text would give another.
func appendJSON(dst, text []byte, exact string) (_ []byte, err error) {
	var tree any
	switch {
	case exact != "":
		var document []byte
		if document, err = hex.DecodeString(exact); err == nil {
			tree, err = jsonb.Parse(document)
		}
	case delicate.Match(text):
		tree, err = jsonb.ParseText(text)
	default:
		return appendText(dst, text), nil
	}
	if err != nil {
		return dst, fmt.Errorf("a JSON document cannot be written back: %w", err)
	}
	// An array's element has the same type as a document, which CAST would give a string only by parsing it.
	dst, err = appendTree(append(dst, "JSON_EXTRACT("...), []any{tree})
	return append(dst, ", '$[0]')"...), err
}

func appendTree(dst []byte, tree any) (_ []byte, err error) {
	switch tree := tree.(type) {
	case map[string]any:
		var arguments []any
		for _, key := range slices.Sorted(maps.Keys(tree)) {
			arguments = append(arguments, key, tree[key])
		}
		return appendCall(dst, "JSON_OBJECT(", arguments)
	case []any:
		return appendCall(dst, "JSON_ARRAY(", tree)
	case string:
		return appendText(dst, []byte(tree)), nil
	case bool:
		return strconv.AppendBool(dst, tree), nil
	case json.Number:
		if !strings.ContainsAny(string(tree), ".e") {
			return append(dst, tree...), nil
		}
		dst, _ = appendDouble(dst, string(tree), false)
		return dst, nil
	case jsonb.Opaque:
		return appendOpaque(dst, tree)
	default:
		return append(dst, "NULL"...), nil
	}
}

func appendCall(dst []byte, function string, arguments []any) (_ []byte, err error) {
	dst = append(dst, function...)
	for i := 0; i < len(arguments) && err == nil; i++ {
		if i > 0 {
			dst = append(dst, ", "...)
		}
		dst, err = appendTree(dst, arguments[i])
	}
	return append(dst, ')'), err
}

var temporalTypes = map[byte]string{
	gomysql.MYSQL_TYPE_DATE: "DATE", gomysql.MYSQL_TYPE_TIME: "TIME(6)", gomysql.MYSQL_TYPE_DATETIME: "DATETIME(6)", gomysql.MYSQL_TYPE_TIMESTAMP: "DATETIME(6)",
}

func appendOpaque(dst []byte, v jsonb.Opaque) ([]byte, error) {
	switch temporal := temporalTypes[v.Type]; {
	case temporal != "":
		return fmt.Appendf(dst, "CAST('%s' AS %s)", strings.Trim(v.Text, `"`), temporal), nil
	case v.Type == gomysql.MYSQL_TYPE_NEWDECIMAL:
		return fmt.Appendf(dst, "CAST('%s' AS DECIMAL(%d,%d))", v.Text, min(v.Stored[0], 65), v.Stored[1]), nil
	case v.Type == gomysql.MYSQL_TYPE_VARCHAR:
		return appendHex(dst, v.Stored), nil
	case v.Type == gomysql.MYSQL_TYPE_BLOB: // only a column gives an expression this type
		return fmt.Appendf(dst, "(SELECT COALESCE(b, x'%x') FROM JSON_TABLE('0', '$' COLUMNS (b BLOB PATH '$.none')) AS blob_type)", v.Stored), nil
	default:
		return dst, fmt.Errorf("a JSON document holds bytes of MySQL's type %d, which SQL cannot write back; choose other changes", v.Type)
	}
}
