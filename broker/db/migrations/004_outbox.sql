-- What applications' transactions ask for. They only ever insert here, so they wait for nobody and
-- nobody waits for them. The broker deletes a row once it has acted on it.
CREATE TABLE belfry.outbox (
  id bigint GENERATED ALWAYS AS IDENTITY,
  action text NOT NULL CHECK (action IN ('publish', 'notify', 'recheck')),
  user_id text,
  topic text,
  name text,  -- The event or the kind.
  body text,
  event_id uuid,
  error text,  -- Why the broker has set the row aside. Clear it to try again.
  notifies boolean GENERATED ALWAYS AS (action = 'notify') STORED,  -- Polled apart from the rest.
  PRIMARY KEY (notifies, id)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000,
        vacuum_truncate = false);

-- The serving broker writes its rules into these two.
CREATE TABLE belfry.topic_forms (
  prefix text NOT NULL,
  pattern text NOT NULL,
  max_bytes integer NOT NULL,
  is_resource boolean NOT NULL
);
CREATE TABLE belfry.limits (
  max_body_bytes integer NOT NULL,
  max_body_depth integer NOT NULL,
  max_name_bytes integer NOT NULL,
  max_user_bytes integer NOT NULL,
  user_pattern text NOT NULL
);

CREATE FUNCTION belfry.require(holds boolean, argument text, problem text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
  IF holds IS NOT TRUE THEN
    RAISE invalid_parameter_value USING MESSAGE = argument || ': ' || problem;
  END IF;
END $$;

CREATE FUNCTION belfry.check_topic(argument text, topic text, need_resource boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  form belfry.topic_forms;
BEGIN
  SELECT * INTO form FROM belfry.topic_forms
  WHERE CASE WHEN prefix = split_part(topic, ':', 1) THEN topic ~ pattern END;
  PERFORM belfry.require(FOUND, argument,
    quote_nullable(left(topic, 300)) || ' is not a topic; NAMESPACES_FILE adds kinds');
  PERFORM belfry.require(octet_length(topic) <= form.max_bytes, argument,
    'may have ' || form.max_bytes || ' bytes at most');
  PERFORM belfry.require(form.is_resource OR NOT need_resource, argument,
    quote_literal(topic) || ' is not behind the resource gate');
END $$;

CREATE FUNCTION belfry.check_user(user_id text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
  PERFORM belfry.require(user_id ~ user_pattern AND octet_length(user_id) <= max_user_bytes,
    'user_id', 'must be 1 to ' || max_user_bytes || ' bytes without control characters')
  FROM belfry.limits;
END $$;

-- The body is known to be JSON. This checks what PostgreSQL's parser lets through.
CREATE FUNCTION belfry.check_message(name_argument text, name text, body_argument text, body text)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  limits belfry.limits;
BEGIN
  SELECT * INTO limits FROM belfry.limits;
  PERFORM belfry.require(octet_length(name) BETWEEN 1 AND limits.max_name_bytes, name_argument,
    'must have 1 to ' || limits.max_name_bytes || ' bytes');
  PERFORM belfry.require(octet_length(body) <= limits.max_body_bytes, body_argument,
    'the body has ' || octet_length(body) || ' bytes and MAX_EVENT_BYTES is ' ||
    limits.max_body_bytes);
  IF body ~* $r$\\ud[89a-f]$r$ THEN
    -- Of the escapes, only halves of a pair are left.
    PERFORM belfry.require(
      regexp_replace(body, $r$\\ud[89ab]..\\ud[c-f]..|\\[^u]$r$, '.', 'gi') !~* $r$\\ud[89a-f]$r$,
      body_argument, 'has half of a surrogate pair');
  END IF;
  IF body ~ $r$[eE][-+]?[0-9]{10}$r$ THEN
    PERFORM belfry.require(
      regexp_replace(body, $r$"(?:[^"\\]|\\.)*"$r$, '', 'g') !~ $r$[eE][-+]?0*[1-9][0-9]{9}$r$,
      body_argument, 'has a number whose exponent is too large');
  END IF;
  IF length(body) - length(translate(body, '[{', '')) > limits.max_body_depth THEN
    PERFORM belfry.require(coalesce(max(depth), 0) <= limits.max_body_depth, body_argument,
      'JSON nested more than ' || limits.max_body_depth || ' deep')
    FROM (
      SELECT sum(CASE WHEN bracket IN ('[', '{') THEN 1 ELSE -1 END) OVER (ORDER BY place) AS depth
      FROM unnest(string_to_array(
        regexp_replace(body, $r$"(?:[^"\\]|\\.)*"|[^][{}"]+$r$, '', 'g'), NULL))
        WITH ORDINALITY AS brackets(bracket, place)) AS depths;
  END IF;
END $$;

-- Returns the event's id.
CREATE FUNCTION belfry.publish(topic text, event text, data json DEFAULT NULL) RETURNS uuid
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  new_id uuid := gen_random_uuid();
BEGIN
  data := coalesce(data, '{}');
  PERFORM belfry.check_topic('topic', topic, false);
  PERFORM belfry.check_message('event', event, 'data', data::text);
  IF event = 'authz_changed' AND topic LIKE 'user:%:authz' THEN
    PERFORM belfry.require(json_typeof(data) = 'object', 'data', 'must be an object');
    PERFORM belfry.require(
      coalesce(bool_or(key IN ('affected_folders', 'affected_resources')), true), 'data',
      'has neither affected_folders nor affected_resources')
    FROM json_object_keys(data) AS key;
    PERFORM belfry.check_topic(list, prefix || item, false)
    FROM (VALUES ('affected_folders', 'folder:'), ('affected_resources', '')) AS lists(list, prefix),
      json_array_elements_text(nullif(data ->> list, 'null')::json) AS item;
  END IF;
  INSERT INTO belfry.outbox (action, topic, name, body, event_id)
  VALUES ('publish', topic, event, data::text, new_id);
  RETURN new_id;
END $$;

CREATE FUNCTION belfry.notify(user_id text, kind text, payload jsonb DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  written text := coalesce(payload::text, '{}');
BEGIN
  PERFORM belfry.check_user(user_id);
  PERFORM belfry.check_message('kind', kind, 'payload', written);
  INSERT INTO belfry.outbox (action, user_id, name, body) VALUES ('notify', user_id, kind, written);
END $$;

-- NULL stands for every user, or every resource.
CREATE FUNCTION belfry.recheck(user_id text DEFAULT NULL, resource text DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF user_id <> '' THEN PERFORM belfry.check_user(user_id); END IF;
  IF resource <> '' THEN PERFORM belfry.check_topic('resource', resource, true); END IF;
  INSERT INTO belfry.outbox (action, user_id, topic) VALUES ('recheck', user_id, resource);
END $$;

REVOKE ALL ON FUNCTION belfry.require, belfry.check_topic, belfry.check_user, belfry.check_message,
  belfry.publish, belfry.notify, belfry.recheck FROM PUBLIC;
