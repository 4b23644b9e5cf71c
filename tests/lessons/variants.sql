CREATE TABLE events USING parquet AS SELECT id, try_parse_json(body) AS v, body FROM VALUES
  (1, '{"item": "tea", "sizes": [3, 5], "price": 1.50}'),
  (2, '{"item": {"kind": "cup"}, "sizes": [3, "large"], "price": 12}'),
  (3, '{"item": null}'),
  (4, 'null'),
  (5, '{"item": "tea"') AS t(id, body);

-- A VARIANT prints as JSON, with its keys in order and its decimals without trailing zeros. JSON's
-- null is a value, and is not SQL's NULL.
SELECT id, to_json(v), v IS NULL, is_variant_null(v), is_valid_variant(v) FROM events ORDER BY id;
--> 1 | {"item":"tea","price":1.5,"sizes":[3,5]} | false | false | true
--> 2 | {"item":{"kind":"cup"},"price":12,"sizes":[3,"large"]} | false | false | true
--> 3 | {"item":null} | false | false | true
--> 4 | null | false | true | true
--> 5 | NULL | true | false | NULL

-- A number is exact unless it has an exponent or over 38 digits. Only JSON itself is parsed, and an
-- object may not repeat a key.
SELECT j, schema_of_variant(try_parse_json(j))
FROM VALUES ('7'), ('100.0'), ('0.001'), ('1e2'), ('12345678901234567890'), ('[1, 2.5]'),
  ('[1, "a"]'), ('NaN'), ("['a']"), ('{"a": 1, "a": 2}'), ('"\\ud83d"'), ('1,') AS t(j);
--> 7 | BIGINT
--> 100.0 | DECIMAL(3,0)
--> 0.001 | DECIMAL(3,3)
--> 1e2 | DOUBLE
--> 12345678901234567890 | DECIMAL(20,0)
--> [1, 2.5] | ARRAY<DECIMAL(21,1)>
--> [1, "a"] | ARRAY<VARIANT>
--> NaN | NULL
--> ['a'] | NULL
--> {"a": 1, "a": 2} | NULL
--> "\ud83d" | NULL
--> 1, | NULL
SELECT parse_json(body) FROM events WHERE id = 5;
--> [MALFORMED_RECORD_IN_PARSING.WITHOUT_SUGGESTION] Cannot parse '{"item": "tea"' as JSON: it ends too soon. Use `try_parse_json` to get NULL instead.
SELECT schema_of_variant_agg(v) FROM events WHERE id < 4;
--> OBJECT<item: VARIANT, price: DECIMAL(21,1), sizes: ARRAY<VARIANT>>

-- A path gives a VARIANT, or NULL where it leads to nothing. A cast drops a string's quotes, and
-- makes JSON's null a NULL.
SELECT id, to_json(v:item), v:item::string, v:sizes[0]::int, v:['price']::decimal(4, 2), v:ITEM IS NULL
FROM events ORDER BY id;
--> 1 | "tea" | tea | 3 | 1.50 | true
--> 2 | {"kind":"cup"} | {"kind":"cup"} | 3 | 12.00 | true
--> 3 | null | NULL | NULL | NULL | true
--> 4 | NULL | NULL | NULL | NULL | true
--> 5 | NULL | NULL | NULL | NULL | true
SELECT variant_get(v, '$.item.kind', 'string'), try_variant_get(v, '$.item', 'int')
FROM events WHERE id = 2;
--> cup | NULL
SELECT variant_get(v, 'item') FROM events;
--> [INVALID_VARIANT_GET_PATH] 'item' is not a path such as $.a[0]['b c'].

-- A cast to an array can be subscripted.
SELECT v:sizes::array<string>[1] FROM events WHERE id = 2;
--> large

-- The result is named after the path's last key.
SELECT kind, sizes FROM (SELECT v:item.kind::string, v:sizes[0]::int FROM events WHERE id = 2);
--> cup | 3

-- A failed cast is an error even outside ANSI mode. try_cast loses only the innermost value.
SELECT v:sizes::array<int> FROM events WHERE id = 2;
--> [INVALID_VARIANT_CAST] The VARIANT "large" cannot be cast to INT. Use `try_cast` or `try_variant_get` to get NULL instead.
SELECT try_cast(v AS STRUCT<sizes: ARRAY<INT>, price: DOUBLE, absent: INT>),
       try_cast(v AS MAP<STRING, INT>)
FROM events WHERE id = 2;
--> {[3, null], 12.0, null} | {item -> null, price -> 12, sizes -> null}

-- A cast to VARIANT keeps the type, so a string is not parsed. Only to_variant_object makes objects.
SELECT to_json('[1]'::variant), schema_of_variant(DATE'2024-02-29'::variant),
       to_json(to_variant_object(named_struct('b', array(1.5F, NULL), 'a', map('k', X'41'))));
--> "[1]" | DATE | {"a":{"k":"QQ=="},"b":[1.5,null]}
SELECT CAST(named_struct('a', 1) AS VARIANT);
--> [DATATYPE_MISMATCH.CAST_WITHOUT_SUGGESTION] Cannot cast "{1}" from STRUCT<a: INT> to VARIANT. (line 1, pos 12)
-->   SELECT CAST(named_struct('a', 1) AS VARIANT)
-->               ^

-- VARIANTs cannot be compared, so cast what is grouped, sorted or joined by.
SELECT v:sizes[0]::int, count(*) FROM events GROUP BY 1 ORDER BY 1;
--> NULL | 3
--> 3 | 2
SELECT count(*) FROM events GROUP BY v:item;
--> [GROUP_EXPRESSION_TYPE_IS_NOT_ORDERABLE] Rows cannot be grouped by "variant_get(v, $.item)", which holds a VARIANT. Cast it.
SELECT id FROM events WHERE 'tea' = v:item;
--> [DATATYPE_MISMATCH.INVALID_ORDERING_TYPE] = cannot compare "variant_get(v, $.item)", which is VARIANT. (line 1, pos 28)
-->   SELECT id FROM events WHERE 'tea' = v:item
-->                               ^
SELECT id FROM events WHERE v:item IN ('tea');
--> [DATATYPE_MISMATCH.INVALID_ORDERING_TYPE] IN cannot compare "variant_get(v, $.item)", which is VARIANT. (line 1, pos 28)
-->   SELECT id FROM events WHERE v:item IN ('tea')
-->                               ^
SELECT count(DISTINCT v) FROM events;
--> [UNSUPPORTED_FEATURE.SET_OPERATION_ON_VARIANT_TYPE] `count` cannot compare VARIANTs. Cast them. (line 1, pos 7)
-->   SELECT count(DISTINCT v) FROM events
-->          ^
SELECT DISTINCT v FROM events;
--> [UNSUPPORTED_FEATURE.SET_OPERATION_ON_VARIANT_TYPE] DISTINCT cannot compare VARIANTs. Cast them.
SELECT v FROM events UNION SELECT v FROM events;
--> [UNSUPPORTED_FEATURE.SET_OPERATION_ON_VARIANT_TYPE] UNION cannot compare VARIANTs. Cast them.
SELECT map(v, id) FROM events;
--> [DATATYPE_MISMATCH.INVALID_MAP_KEY_TYPE] The keys of a map cannot be VARIANTs, nor hold any. (line 1, pos 7)
-->   SELECT map(v, id) FROM events
-->          ^
CREATE TABLE by_variant (id INT, v VARIANT) USING parquet PARTITIONED BY (v);
--> [INVALID_PARTITION_COLUMN_DATA_TYPE] `v` is VARIANT, which cannot name a folder.

SELECT id, pos, key, to_json(value)
FROM events, LATERAL variant_explode_outer(v:item) WHERE id < 3 ORDER BY id;
--> 1 | NULL | NULL | NULL
--> 2 | 0 | kind | "cup"
SELECT pos, key, to_json(value) FROM variant_explode(parse_json('[4, {"a": 7}]'));
--> 0 | NULL | 4
--> 1 | NULL | {"a":7}

-- An insertion and a set make the path that is missing. An append and a deletion do not.
SELECT j, path, to_json(try_variant_insert(v, path, 9)), to_json(try_variant_set(v, path, 9)),
       to_json(try_variant_set(v, path, 9, false)), to_json(try_variant_array_append(v, path, 9)),
       to_json(variant_delete(v, path))
FROM (SELECT *, parse_json(j) AS v FROM VALUES ('{}', '$.a[1].b'), ('[[1]]', '$[0]'),
  ('{"a": 1}', '$.a'), ('{"a": 1}', '$[0]'), ('[1]', '$[3]') AS t(j, path));
--> {} | $.a[1].b | {"a":[null,{"b":9}]} | {"a":[null,{"b":9}]} | {} | {} | {}
--> [[1]] | $[0] | [9,[1]] | [9] | [9] | [[1,9]] | []
--> {"a": 1} | $.a | NULL | {"a":9} | {"a":9} | NULL | {}
--> {"a": 1} | $[0] | NULL | NULL | NULL | NULL | {"a":1}
--> [1] | $[3] | [1,null,null,9] | [1,null,null,9] | [1] | [1] | [1]
SELECT variant_insert(v, '$.item', 'pot') FROM events WHERE id = 1;
--> [VARIANT_DUPLICATE_KEY] An object of a VARIANT cannot have the key `item` twice.
SELECT variant_set(v, '$.sizes.top', 7) FROM events WHERE id = 1;
--> [VARIANT_PATH_TYPE_MISMATCH] The path needs an object for the key `top`, and the VARIANT has another kind of value there. The function's `try_` form gives NULL instead.
SELECT variant_delete(v, '$.sizes[0]', NULL, '$.sizes[0]', '$.price') FROM events WHERE id = 1;
--> {"item":"tea","sizes":[]}
SELECT variant_strip_nulls(v), variant_strip_nulls(v, false)
FROM (SELECT parse_json('[{"a": null}, null]') AS v);
--> [{}] | [{},null]

-- from_json keeps a part of a record as a VARIANT, and tells its null from a missing member.
SELECT id, to_json(from_json(body, 'item VARIANT')), to_json(from_json(body, 'variant'))
FROM events WHERE id > 2 ORDER BY id;
--> 3 | {"item":null} | {"item":null}
--> 4 | {} | null
--> 5 | {} | NULL

-- The limits are on depth and on size.
SELECT try_parse_json(repeat('[', 1000) || repeat(']', 1000)) IS NULL,
       try_parse_json(repeat('[', 1001) || repeat(']', 1001)) IS NULL;
--> false | true
SELECT try_variant_set(parse_json('[]'), '$[2000000000]', 1);
--> [VARIANT_SIZE_LIMIT] A VARIANT may take at most 128 MiB.

-- As in Databricks, and unlike in Spark, the colon also reads a string of JSON, and gives a string.
-- A name then matches in any case, unless it is in brackets.
SELECT id, body:ITEM, body:['ITEM'], body:sizes[*], body:price::double FROM events ORDER BY id;
--> 1 | tea | NULL | [3,5] | 1.5
--> 2 | {"kind":"cup"} | NULL | [3,"large"] | 12.0
--> 3 | NULL | NULL | NULL | NULL
--> 4 | NULL | NULL | NULL | NULL
--> 5 | NULL | NULL | NULL | NULL
SELECT '[{"a": 1}, {}]':[*].a, '[[1, 2], [3]]':[*][*], '{"zip code": 7}':`Zip Code`;
--> [1,null] | [1,2,3] | 7
SELECT '{"a": 1, "A": 2}':a;
--> [AMBIGUOUS_REFERENCE_TO_FIELDS] An object has both `a` and `A`. Write ['a'] to choose one.
SELECT id:a FROM events;
--> [COLUMN_IS_NOT_VARIANT_TYPE] `:` reads from a VARIANT or from a STRING of JSON, but "id" is INT. (line 1, pos 7)
-->   SELECT id:a FROM events
-->          ^

-- With `singleVariantColumn`, all of a record goes into one member.
SELECT from_json(j, 'v VARIANT, _corrupt_record STRING', map('singleVariantColumn', 'v'))
FROM VALUES ('{"v": 1}'), ('[1]'), ('null'), ('{'), (''), ('{"a":1,"a":2}') AS t(j);
--> {{"v":1}, null}
--> {[1], null}
--> {null, null}
--> {null, {}
--> NULL
--> {null, {"a":1,"a":2}}
SELECT from_json('{"a": 1}', 'a INT', map('singleVariantColumn', 'v'));
--> [INVALID_SINGLE_VARIANT_COLUMN] With the option `singleVariantColumn`, a struct has one VARIANT member, and at most a corrupt record column besides. (line 1, pos 7)
-->   SELECT from_json('{"a": 1}', 'a INT', map('singleVariantColumn', 'v'))
-->          ^

-- Right after a string, in either kind of quotes, a colon starts a path and reads no widget.
CREATE WIDGET TEXT owner DEFAULT 'Lee';
SELECT '{"owner": 1}':owner, "{\"owner\": 2}":owner, :owner;
--> 1 | 2 | Lee
