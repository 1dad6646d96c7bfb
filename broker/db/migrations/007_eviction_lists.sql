-- The serving broker writes into this table which event takes topics away from a user, and which
-- lists in its body name them. A list's item is a topic once `topic_prefix` is put before it.
CREATE TABLE belfry.eviction_lists (
  event text NOT NULL,
  list text NOT NULL,
  topic_prefix text NOT NULL,
  PRIMARY KEY (event, list)
);
-- These serve from now until a broker has taken the lease.
INSERT INTO belfry.eviction_lists
VALUES ('authz_changed', 'affected_folders', 'folder:'), ('authz_changed', 'affected_resources', '');

-- For an event on a user's :authz topic.
CREATE FUNCTION belfry.check_eviction(event_name text, data json) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  lists text[] := ARRAY(SELECT list FROM belfry.eviction_lists WHERE event = event_name ORDER BY 1);
BEGIN
  IF lists = '{}' THEN RETURN; END IF;
  PERFORM belfry.require(json_typeof(data) = 'object', 'data', 'must be an object');
  PERFORM belfry.require(coalesce(bool_or(key = ANY (lists)), true), 'data',
    'has neither ' || array_to_string(lists, ' nor '))
  FROM json_object_keys(data) AS key;
  PERFORM belfry.require(coalesce(json_typeof(data -> list), 'null') IN ('array', 'null'), list,
    'must be a list of strings')
  FROM unnest(lists) AS list;
  PERFORM belfry.check_topic(list, topic_prefix || item, false)
  FROM belfry.eviction_lists, json_array_elements_text(nullif(data ->> list, 'null')::json) AS item
  WHERE event = event_name;
END $$;
REVOKE ALL ON FUNCTION belfry.check_eviction FROM PUBLIC;

CREATE OR REPLACE FUNCTION belfry.publish(topic text, event text, data json DEFAULT NULL)
RETURNS uuid LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  new_id uuid := gen_random_uuid();
BEGIN
  data := coalesce(data, '{}');
  PERFORM belfry.check_topic('topic', topic, false);
  PERFORM belfry.check_message('event', event, 'data', data::text);
  IF topic LIKE 'user:%:authz' THEN PERFORM belfry.check_eviction(event, data); END IF;
  INSERT INTO belfry.outbox (action, topic, name, body, event_id)
  VALUES ('publish', topic, event, data::text, new_id);
  RETURN new_id;
END $$;
