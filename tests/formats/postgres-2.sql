SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE FUNCTION public.append_events(bytea[], bigint[], bigint[], integer[], bigint[], integer[], smallint[], bytea[], text[] DEFAULT NULL::text[], bytea[] DEFAULT NULL::bytea[], text[] DEFAULT NULL::text[]) RETURNS void
    LANGUAGE plpgsql
    AS $_$
    BEGIN
        LOCK TABLE runic_format IN EXCLUSIVE MODE;
        INSERT INTO events (
            seq, id, ts, label, tokens, cost, upstream_ms, unknown, miss, outcome, signature, generation_id)
        SELECT (SELECT COALESCE(MAX(seq), 0) FROM events) + row_number() OVER (ORDER BY place),
            id, ts, label, tokens, cost, upstream_ms, unknown, miss, outcome, signature, generation_id
        FROM unnest($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) WITH ORDINALITY AS fresh (
            id, ts, label, tokens, cost, upstream_ms, unknown, miss, outcome, signature, generation_id, place)
        WHERE (SELECT 1 FROM events held WHERE held.id = fresh.id) IS NULL;
    END $_$;
CREATE FUNCTION public.append_events(bytea[], bigint[], bigint[], integer[], bigint[], integer[], smallint[], bytea[], text[], bytea[], text[], text[], text[] DEFAULT NULL::text[], bigint[] DEFAULT NULL::bigint[], bigint[] DEFAULT NULL::bigint[], bigint[] DEFAULT NULL::bigint[], smallint[] DEFAULT NULL::smallint[], bytea[] DEFAULT NULL::bytea[]) RETURNS void
    LANGUAGE plpgsql
    AS $_$
    BEGIN
        LOCK TABLE runic_format IN EXCLUSIVE MODE;
        INSERT INTO events (seq, 
    id, ts, label, tokens, cost, upstream_ms, unknown, miss, outcome, signature, generation_id,
    reason, judged, inputs_reused, apportioned_tokens, apportioned_cost, renamed, job)
        SELECT (SELECT COALESCE(MAX(seq), 0) FROM events) + row_number() OVER (ORDER BY place),
    id, ts, label, tokens, cost, upstream_ms, unknown, miss, outcome, signature, generation_id,
    reason, judged, inputs_reused, apportioned_tokens, apportioned_cost, renamed, job
        FROM unnest($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18)
            WITH ORDINALITY AS fresh (
    id, ts, label, tokens, cost, upstream_ms, unknown, miss, outcome, signature, generation_id,
    reason, judged, inputs_reused, apportioned_tokens, apportioned_cost, renamed, job, place)
        WHERE (SELECT 1 FROM events held WHERE held.id = fresh.id) IS NULL;
    END $_$;
CREATE FUNCTION public.check_fold() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
    BEGIN
        IF EXISTS (
            SELECT FROM events WHERE seq > OLD.seq AND seq <= NEW.seq AND (label < 0 OR inputs_reused > 0))
        THEN RAISE EXCEPTION 'these events need format 2 to be summed';
        END IF;
        RETURN NEW;
    END $$;
CREATE FUNCTION public.count_parts() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
    BEGIN
        IF TG_OP = 'INSERT' THEN UPDATE texts SET uses = uses + 1 WHERE id = ANY(NEW.part_ids);
        ELSIF OLD.level = 0 THEN DELETE FROM pieces WHERE id = OLD.id;
        ELSE
            UPDATE texts SET uses = uses - 1 WHERE id = ANY(OLD.part_ids);
            DELETE FROM texts WHERE id = ANY(OLD.part_ids) AND uses = 0;
        END IF;
        RETURN NULL;
    END $$;
CREATE FUNCTION public.count_use() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
    BEGIN
        IF TG_OP = 'DELETE' THEN
            UPDATE texts SET uses = uses - 1 WHERE digest = OLD.text;
            DELETE FROM texts WHERE digest = OLD.text AND uses = 0;
        ELSE UPDATE texts SET uses = uses + 1 WHERE digest = NEW.text;
        END IF;
        RETURN NULL;
    END $$;
CREATE FUNCTION public.list_input() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
    BEGIN
        IF TG_OP = 'INSERT' THEN INSERT INTO inputs (miss, entry) VALUES (NEW.miss, NEW.id);
        ELSE DELETE FROM inputs WHERE miss = OLD.miss AND entry = OLD.id;
        END IF;
        RETURN NULL;
    END $$;
CREATE FUNCTION public.refuse_change() RETURNS trigger
    LANGUAGE plpgsql
    AS $$BEGIN RAISE EXCEPTION 'the ledger is append-only'; END$$;
CREATE AGGREGATE public.json_group_array(anycompatible) (
    SFUNC = array_append,
    STYPE = anycompatiblearray
);
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE UNLOGGED TABLE public.claims (
    expires_ms bigint NOT NULL,
    slot bytea NOT NULL,
    owner bytea NOT NULL
);
CREATE TABLE public.entries (
    id bigint NOT NULL,
    sample bigint NOT NULL,
    created_ms bigint NOT NULL,
    asked_us bigint NOT NULL,
    checksum bigint NOT NULL,
    replaces smallint NOT NULL,
    key bytea NOT NULL,
    form text NOT NULL,
    scope text NOT NULL,
    intent text NOT NULL,
    model text,
    session text NOT NULL,
    route text NOT NULL,
    caller text,
    signature bytea NOT NULL,
    context text NOT NULL,
    miss bytea,
    content_type text NOT NULL,
    generation_id text,
    params bytea,
    body bytea NOT NULL,
    names text,
    share_tokens bigint,
    share_cost bigint,
    batch_inputs integer,
    text bytea,
    packed bytea
);
ALTER TABLE ONLY public.entries ALTER COLUMN params SET STATISTICS 0;
ALTER TABLE ONLY public.entries ALTER COLUMN params SET STORAGE EXTERNAL;
ALTER TABLE ONLY public.entries ALTER COLUMN body SET STATISTICS 0;
ALTER TABLE ONLY public.entries ALTER COLUMN names SET STATISTICS 0;
ALTER TABLE ONLY public.entries ALTER COLUMN packed SET STATISTICS 0;
ALTER TABLE ONLY public.entries ALTER COLUMN packed SET STORAGE EXTERNAL;
ALTER TABLE public.entries ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.entries_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.events (
    seq bigint NOT NULL,
    ts bigint NOT NULL,
    label bigint NOT NULL,
    cost bigint NOT NULL,
    tokens integer NOT NULL,
    upstream_ms integer NOT NULL,
    unknown smallint NOT NULL,
    id bytea NOT NULL,
    miss bytea,
    outcome text,
    signature bytea,
    generation_id text,
    reason text,
    judged text,
    inputs_reused bigint,
    apportioned_tokens bigint,
    apportioned_cost bigint,
    renamed smallint,
    job bytea,
    first_outcome text,
    CONSTRAINT numbers_in_range CHECK (((ts >= 0) AND (upstream_ms >= 0) AND ((tokens >= 0) AND (tokens <= 1000000000)) AND ((cost >= 0) AND (cost <= '10000000000000'::bigint))))
);
CREATE TABLE public.folded (
    seq bigint NOT NULL,
    vouched bigint DEFAULT 0 NOT NULL,
    spending bigint DEFAULT 0 NOT NULL
);
CREATE TABLE public.inputs (
    entry bigint NOT NULL,
    miss bytea NOT NULL
);
CREATE TABLE public.jobs (
    path bytea NOT NULL,
    seq bigint NOT NULL
);
CREATE TABLE public.judgements (
    outcome text NOT NULL,
    seq bigint NOT NULL
);
CREATE TABLE public.labels (
    id bigint NOT NULL,
    family bigint,
    digest bytea NOT NULL,
    scope text NOT NULL,
    intent text NOT NULL,
    model text,
    session text NOT NULL,
    route text NOT NULL,
    caller text
);
ALTER TABLE public.labels ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.labels_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.orders (
    latest bigint NOT NULL
);
CREATE TABLE public.texts (
    id bigint NOT NULL,
    uses integer DEFAULT 0 NOT NULL,
    level smallint NOT NULL,
    digest bytea NOT NULL,
    part_ids bigint[],
    CONSTRAINT texts_part_ids_check CHECK ((array_position(part_ids, NULL::bigint) IS NULL))
)
WITH (fillfactor='70');
CREATE VIEW public.parts AS
 SELECT texts.id AS whole,
    listed.place,
    listed.part
   FROM public.texts,
    LATERAL unnest(texts.part_ids) WITH ORDINALITY listed(part, place);
CREATE TABLE public.pieces (
    id bigint NOT NULL,
    packed bytea NOT NULL
);
ALTER TABLE ONLY public.pieces ALTER COLUMN packed SET STATISTICS 0;
ALTER TABLE ONLY public.pieces ALTER COLUMN packed SET STORAGE MAIN;
CREATE TABLE public.removals (
    seq bigint NOT NULL,
    key bytea NOT NULL
);
ALTER TABLE public.removals ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.removals_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.repeats (
    hits bigint NOT NULL,
    miss bytea NOT NULL
)
WITH (fillfactor='80');
CREATE TABLE public.rollups (
    grain bigint NOT NULL,
    bucket bigint NOT NULL,
    label bigint NOT NULL,
    events bigint NOT NULL,
    tokens bigint NOT NULL,
    dollars bigint NOT NULL,
    nanos bigint NOT NULL,
    unknown_usage bigint NOT NULL,
    unknown_cost bigint NOT NULL,
    upstream_ms bigint NOT NULL,
    outcome text NOT NULL,
    inputs_reused bigint DEFAULT 0 NOT NULL,
    apportioned_tokens bigint DEFAULT 0 NOT NULL,
    apportioned_dollars bigint DEFAULT 0 NOT NULL,
    apportioned_nanos bigint DEFAULT 0 NOT NULL
)
WITH (fillfactor='80');
CREATE TABLE public.runic_format (
    version integer NOT NULL
);
CREATE TABLE public.settlements (
    miss bytea NOT NULL,
    seq bigint NOT NULL
);
CREATE TABLE public.spending (
    grain bigint NOT NULL,
    bucket bigint NOT NULL,
    dollars bigint NOT NULL,
    nanos bigint NOT NULL,
    unknown_cost bigint NOT NULL,
    scope text NOT NULL,
    caller text NOT NULL
)
WITH (fillfactor='80');
ALTER TABLE public.texts ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.texts_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.tokens (
    digest bytea NOT NULL,
    name text NOT NULL,
    team text NOT NULL,
    created_ms bigint NOT NULL,
    budget_nano_usd bigint,
    budget_window_s bigint,
    revoked_ms bigint,
    budget_calendar smallint DEFAULT 0 NOT NULL
);
INSERT INTO public.entries OVERRIDING SYSTEM VALUE VALUES (1, 0, 1798271420854, 0, 3425434393, 0, '\x7bcba66c9f888a6aa93d1b6dd5bf922d1c98ee28bddb4fd02c25cb9b8bd36ebc', 'packed:plain', 'key:720d665fc5e4c26cc674587efdcee7b8', 'chat/completions', 'acme/small', 'default', 'chat/completions', NULL, '\x88e971f70a4c75ea4051877b14533a4cae702c3f6f607d19c44cb3fbdfd0df92', '{"model":"acme/small","route":"chat/completions","upstream":"http://127.0.0.1:18790/api/v1"}', '\x01a2b15449b61ee94b99c1894fc8ad4b', 'application/json', 'gen-1', NULL, '\x', NULL, NULL, NULL, NULL, '\x0d2fe613b6740f5b7e2e4dc3d846a166', '\x28b52ffd644503150a0006133820506baa0320d330416ee5aa4c8890981bc9cecc380a92e45e51f0c089cccc34272d002e002f008e03d62df54c6f8b40f72c9ae9c8b6dab89ee50fb2de9638b810ad1aeb99de6b1512e0b35c01de329ee908bb23db60bc23d397a198d73d8bc97487451ebbe320d37917838df52cad31bc4cefc7621297f1d842e1b6f9819fe5ada9470821841042e89c73ce39e71c555555554d1814100c08a0a369326e033f950b9826f7b1f6ed07fba966c6ac9ee9018f073a6a8c41984c6f36a8a986fd2c9a3899ce6f17602b3a7130260ccf82f078029b9fe90fb2daa868307b6cf12c8f302060e34817032f0436ddc77ac37a02fc0d115b10874c2e6112494ec224929c84252239094b4472099388e4122691935b3a614a12493a3924093b3a1123c9159d3022890c9d8090be1ee389773ce609ef7acc13f0cb74630e1252f22f2405e17dce1e');
INSERT INTO public.entries OVERRIDING SYSTEM VALUE VALUES (2, 0, 1798271420956, 0, 3313515082, 0, '\x2e2f7f0466a7f5dd774974e7881176324c040b650eb5151267aa3c70115ef289', 'packed:stream', 'key:720d665fc5e4c26cc674587efdcee7b8', 'chat/completions', 'acme/small', 'default', 'chat/completions', NULL, '\x91b557ad34c114a52cb4ab7a9be1ffbed9864af9446fa5d20320cb183702aee8', '{"model":"acme/small","route":"chat/completions","upstream":"http://127.0.0.1:18790/api/v1"}', '\x01a2b1544a1c1ee94b99c1894fc8ad4d', 'text/event-stream', 'gen-2', NULL, '\x', NULL, NULL, NULL, NULL, '\x83220a354fa22bd81bb7d215275bf5e8', '\x28b52ffd64e0046d0b0076143e23408b9b033873bd34b02b36545a44a959783a00233192c4381e426aff7e257114300422320033003400edc9fe9681ce3369b233db6da1e599fe6048b32018badef7387041746b96277b2fcbb0009fe90ac0eb78b233ee9164ad1b1331ee83d023c9defa2df34c4ab23b2cc3ee1145b2c75d1c6c96677a0fc2c9deeca0075a07bb06c3d98e0ff199fe5e7362c03a4b4a29a594aaaaaaaa260c0a08060496d25c762f35a16d88dcb20153c9e524891611c3d8166234d1b16b3c5374f7becdb0b975740149b24048503850444ba9a2280825d93b2aebb586fd4c9a50c91e791fb019fd38107ad6d122e49916d11fd8f16badb5d65a6b29a554362020c391e970f7a452af2e36dfc77e035c0928178c530bbd461bae3b2a1e376112915cc2242239099388e4264c22924b98442427611291dc095b9688b2e492260c6922c793339eb0e289104f6e7812c2f4f5584f7ad7633ce19dc7d8134ddfcc0db0093fd5494ec64c23fc081761d7900247230075');
INSERT INTO public.entries OVERRIDING SYSTEM VALUE VALUES (3, 0, 1798271420997, 0, 1471886851, 0, '\x646d74f78200bc9559f715c33fe0cd43e943f3e598e63f2bbd61f8bfecab5636', 'packed:plain', 'key:720d665fc5e4c26cc674587efdcee7b8', 'chat/completions', 'acme/small', 'default', 'chat/completions', NULL, '\x5b7176bcee211e1c3ee399b1df06473e672ad68fecceb5ba5aa0c00af7a4969e', '{"model":"acme/small","route":"chat/completions","upstream":"http://127.0.0.1:18790/api/v1"}', '\x01a2b1544a451ee94b99c1894fc8ad4f', 'application/json', 'gen-3', NULL, '\x', NULL, NULL, NULL, NULL, '\xbe43ca6c5a724f1b1d52fcfb57ec369d', '\x28b52ffd644503250a0006933821406be206387359fa7acb579910919c1a525815055690249b8c04e895a88aa2c6052e002f002d0009076cb2d431bd2df292a3494c47b6d52eeb68ee1eeb6d4af216a255631dd37bad42c23b9a27805bc6311d617704dbde7207a62f43316f723407d31d1671ec8e034ce75dec35d6d1b4c6e030bd1d5b9465198e2d14c9363ff0d1bc351547082184104248555555553533333333130605040302481315976d60a770f1f0e03ad6beed5e3bd5cc98d5313d8f07d23ce7200ea6371fd454bf3e9a4c28a6b3db85d78a5692b7280c4783f0b8f29a8fe9eeb1da45d160e6d8e2681e01302060e34817032f0436ddc77ac37a02fc0d115b10874c2e6112494ec224929c84252239094b4472099388e4122691935b3a614a12493a3924093b3a1123c9159d3022890c9d8090be1ee389773ce609ef7acc13f0cb74630e1252f22f24059702ac74');
INSERT INTO public.entries OVERRIDING SYSTEM VALUE VALUES (4, 0, 1798271421052, 1798271421037359, 326526526, 1, '\x18e4828933f3dd16acf0ea72820ef4700e0cd81516f38e52dddbf8b7d1196877', 'plain', 'key:720d665fc5e4c26cc674587efdcee7b8', 'own', NULL, 'default', 'decisions', NULL, '\x4e706fa9e061d5b7be48df91692517cee6e239850d0eae44b5401532a72cc18a', '{"route":"decisions"}', '\x01a2b1544a7c1ee94b99c1894fc8ad52', 'application/json', NULL, '\x28b52ffd24073900007b226e223a317dd4acbc73', '\x226c696e652030206f6620616e737765722039206c696e652031206f6620616e737765722039206c696e652032206f6620616e737765722039206c696e652033206f6620616e737765722039206c696e652034206f6620616e737765722039206c696e652035206f6620616e737765722039206c696e652036206f6620616e737765722039206c696e652037206f6620616e737765722039206c696e652038206f6620616e737765722039206c696e652039206f6620616e737765722039206c696e65203130206f6620616e737765722039206c696e65203131206f6620616e737765722039206c696e65203132206f6620616e737765722039206c696e65203133206f6620616e737765722039206c696e65203134206f6620616e737765722039206c696e65203135206f6620616e737765722039206c696e65203136206f6620616e737765722039206c696e65203137206f6620616e737765722039206c696e65203138206f6620616e737765722039206c696e65203139206f6620616e737765722039206c696e65203230206f6620616e737765722039206c696e65203231206f6620616e737765722039206c696e65203232206f6620616e737765722039206c696e65203233206f6620616e737765722039206c696e65203234206f6620616e737765722039206c696e65203235206f6620616e737765722039206c696e65203236206f6620616e737765722039206c696e65203237206f6620616e737765722039206c696e65203238206f6620616e737765722039206c696e65203239206f6620616e737765722039206c696e65203330206f6620616e737765722039206c696e65203331206f6620616e737765722039206c696e65203332206f6620616e737765722039206c696e65203333206f6620616e737765722039206c696e65203334206f6620616e737765722039206c696e65203335206f6620616e737765722039206c696e65203336206f6620616e737765722039206c696e65203337206f6620616e737765722039206c696e65203338206f6620616e737765722039206c696e65203339206f6620616e73776572203922', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.entries OVERRIDING SYSTEM VALUE VALUES (5, 0, 1800000000000, 0, 2330110349, 0, '\xc5df58edde9b8255285caa61bcafa39a17ddb575a2ffb3a11c0cb52f8a9e0f99', 'packed:vector', 'key:a', 'summarize', 'acme/small', 'default', 'chat/completions', NULL, '\xc96c6d5be8d08a12e7b5cdc1b207fa6b2430974c86803d8891675e76fd992c20', '{}', '\x01a3185c5000377a282cba70ecbeb065', 'application/json', 'gen-1', '\x28b52ffd24073900007b2271223a317d07ba9382', '\x7b22616e73776572223a34327d', '["/tmp/a"]', 10, 500, 1, NULL, NULL);
INSERT INTO public.events VALUES (1, 1798271420854, 2, 123000, 30, 20, 0, '\x01a2b15449b61ee94b99c1894fc8ad4b', NULL, 'stored', '\x88e971f70a4c75ea4051877b14533a4cae702c3f6f607d19c44cb3fbdfd0df92', 'gen-1', 'new', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.events VALUES (2, 1798271420943, 2, 123000, 30, 20, 0, '\x01a2b1544a0f1ee94b99c1894fc8ad4c', '\x01a2b15449b61ee94b99c1894fc8ad4b', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.events VALUES (3, 1798271420956, 2, 123000, 30, 3, 0, '\x01a2b1544a1c1ee94b99c1894fc8ad4d', NULL, 'stored', '\x91b557ad34c114a52cb4ab7a9be1ffbed9864af9446fa5d20320cb183702aee8', 'gen-2', 'new', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.events VALUES (4, 1798271420979, 2, 123000, 30, 3, 0, '\x01a2b1544a331ee94b99c1894fc8ad4e', '\x01a2b1544a1c1ee94b99c1894fc8ad4d', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.events VALUES (5, 1798271420997, 2, 123000, 30, 1, 0, '\x01a2b1544a451ee94b99c1894fc8ad4f', NULL, 'stored', '\x5b7176bcee211e1c3ee399b1df06473e672ad68fecceb5ba5aa0c00af7a4969e', 'gen-3', 'new', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.events VALUES (6, 1798271421011, 2, 123000, 30, 1, 0, '\x01a2b1544a531ee94b99c1894fc8ad50', '\x01a2b1544a451ee94b99c1894fc8ad4f', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.events VALUES (7, 1798271421027, 2, 0, 0, 1, 3, '\x01a2b1544a631ee94b99c1894fc8ad51', NULL, 'incomplete', '\x598373fccd661f582f5e2784b5a00e5ab156407b960156028ce1bb7c8bb76ce1', 'gen-4', 'new', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.events VALUES (8, 1798271421052, 4, 0, 5, 0, 2, '\x01a2b1544a7c1ee94b99c1894fc8ad52', NULL, 'stored', '\x4e706fa9e061d5b7be48df91692517cee6e239850d0eae44b5401532a72cc18a', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.events VALUES (9, 1800000000000, 8, 0, 0, 40, 3, '\x01a3185c5000377a282cba70ecbeb064', NULL, 'bypassed', '\x5e8c9902207afaeb7120430c585a445f21e92932081d64bc99f80e4925bcb002', 'gen-1', 'off', 'empty', 0, 0, 0, 0, '\x766964656f732f31', NULL);
INSERT INTO public.events VALUES (10, 1800000000000, -8, 500, 10, 0, 0, '\x01a3185c5000377a282cba70ecbeb066', '\x01a3185c5000377a282cba70ecbeb064', 'settled', '\x5e8c9902207afaeb7120430c585a445f21e92932081d64bc99f80e4925bcb002', 'gen-1', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'bypassed');
INSERT INTO public.events VALUES (11, 1800000000000, 6, 500, 10, 40, 0, '\x01a3185c5000377a282cba70ecbeb065', NULL, 'stored', '\x4bb24efc9641afc5ded1ca77eabb6e2fcf062d2112ccd61bd8bd6acd89180bae', 'gen-1', 'new', NULL, 2, 3, 4, 0, NULL, NULL);
INSERT INTO public.events VALUES (12, 1800000000000, 6, 500, 10, 40, 0, '\x01a3185c5000377a282cba70ecbeb067', '\x01a3185c5000377a282cba70ecbeb065', NULL, '\x4bb24efc9641afc5ded1ca77eabb6e2fcf062d2112ccd61bd8bd6acd89180bae', 'gen-1', NULL, NULL, 0, 0, 0, 1, NULL, NULL);
INSERT INTO public.folded VALUES (12, 12, 12);
INSERT INTO public.inputs VALUES (5, '\x01a3185c5000377a282cba70ecbeb065');
INSERT INTO public.jobs VALUES ('\x766964656f732f31', 9);
INSERT INTO public.judgements VALUES ('empty', 9);
INSERT INTO public.labels OVERRIDING SYSTEM VALUE VALUES (1, NULL, '\xc9cd6890209ad85ad81d51f06f160b89', 'key:720d665fc5e4c26cc674587efdcee7b8', 'chat/completions', 'acme/small', '', 'chat/completions', NULL);
INSERT INTO public.labels OVERRIDING SYSTEM VALUE VALUES (2, 1, '\xce07e9edf164835e6713fa3cd52ce685', 'key:720d665fc5e4c26cc674587efdcee7b8', 'chat/completions', 'acme/small', 'default', 'chat/completions', NULL);
INSERT INTO public.labels OVERRIDING SYSTEM VALUE VALUES (3, NULL, '\xb284e35b1f7ac1b12add1eba3272bb63', 'key:720d665fc5e4c26cc674587efdcee7b8', 'own', NULL, '', 'decisions', NULL);
INSERT INTO public.labels OVERRIDING SYSTEM VALUE VALUES (4, 3, '\x2440120b5d8cb5f2d1a815525f948f90', 'key:720d665fc5e4c26cc674587efdcee7b8', 'own', NULL, 'default', 'decisions', NULL);
INSERT INTO public.labels OVERRIDING SYSTEM VALUE VALUES (5, NULL, '\x7e5354cf8821f1b425ef73ba80b519d5', 'key:a', 'summarize', 'acme/small', '', 'chat/completions', NULL);
INSERT INTO public.labels OVERRIDING SYSTEM VALUE VALUES (6, 5, '\x27cca75fb650a4c170b6f423eaf38e89', 'key:a', 'summarize', 'acme/small', 'default', 'chat/completions', NULL);
INSERT INTO public.labels OVERRIDING SYSTEM VALUE VALUES (7, NULL, '\x937a87908646009992cd228a01c92286', 'key:a', 'summarize', 'acme/small', '', 'chat/completions', 'ci');
INSERT INTO public.labels OVERRIDING SYSTEM VALUE VALUES (8, 7, '\x19f855d09ec43d58fa0639f05a3c2927', 'key:a', 'summarize', 'acme/small', 'default', 'chat/completions', 'ci');
INSERT INTO public.orders VALUES (1798271421037359);
INSERT INTO public.pieces VALUES (1, '\x28b52ffd64c202f50e0016366915b06939003c7bacbd35c089943bc92493ac3da313016a0062005f00d1ee64378dee525c9938ffc091ce459c6387b3cdd5857b959b96fb902b0ace0d8eaf45d4689ae9b0ea613f7cd3ef87597566f2682fc2e365aeaca8fb74d3eec5d5399b63b9088e347fe55d36ddb99ac78501c0a07040a0708030605808003024101408242410181816028b208dadc3ecc361f539ec25874d7bd8270e2ba2cf3d7cfc7c11fee87ea6f8aa35fbe1309b7ef6836755999938a36316511e7ff0dc7b45f63ee24debbdc2ab97cc26197b90455c46b2cc1759b9b20b65d3909dd55550e738748c7711d331dc39a4ab8e22ee6522ee5307aee807cef5e1c045d4cf99e4e77ea021f7830c57e570263247df5cc469ce2de18ac6c24d2bdcabcad50fe5ec29c74a391291f34fae6c29b969903b29b88a07e770838b08aa395eab70ed6c6d1ab50bd1caa7f9a6914a01ae8c8eca4ca7ac2a94fd50219b3e643f3464d5aace34d5d1ada28e1feadc52574487ee33871eba17bdabcf3bbbefd89a4f47ea747eb92bdfdd45ecee3c583a07a56350bb8869c7683b47b1ab38bb53d8ee7288aeece87c4647a2aae21c1400821882c082c05f1dec12699ab9110c424eacac998989b9c78525b43d95989de35cd0e67c10f920ddfbb4af0982c0af83bb5fdb3505c45a4385');
INSERT INTO public.pieces VALUES (2, '\x28b52ffd647b02ed0c0086b35c09c03bc46c76595dcb09580059005a00f3d8dd44b8f369ba5ba66b1fd38e84765096ae0ee9de924637c1e80c86ee0ce8ca2a3b92ec80beac8ccbce2a99a1259b60c92c26d91b24abcb32a85a4682651034b2564676bf327f2a9b88ca3c25b25745d6009181296464e291131e90e19503de49f00c436f82f42cf3d9cbcfeaa919146b469a661040b3d69edde099ef994dc4cc3cd4d92b3a6b94ccc02233f231833666adc3ec313033116613e6cc049c3de85d2bde41ab3ab2d5814f5d63a87b911a5383726b24b40631526b1fb55ba2e613d426026a1eb3f6226b8d390dfc221ab488d60aa23dc834139836e1a19938b4c794d6bad0a015a28125688d02da2b80e621d2268234dff76eb8d7ba3c08287b5024af1e7b2f3dde04a7958499c204c24c2f610f29612d0b61500a616483303001610d00c25e25619efa3711fffca9ef3e7dadd00741fe07d5f9eaeaf7463f8be5f2191adf59f095011fd0fc48f203f6b5b2aa7646d50ca6da04a966a96b6f4dad8e0e001ece92d834714302866e6ddbbeb9c9b6c7d925b49d4ad851273bdb55bf8814c41004f67f95289fc5dd1a');
INSERT INTO public.pieces VALUES (3, '\x28b52ffd645e078d1c000a5f740a09b07964bb1bcb199d08a100a600a4004292084edc880777114783036083c1fd0151e7a48a4ee7243e97736fc5e31cc07f9f3b515ff35c54e09c0c95b92acbdcc9648e977189390ac5dcfb3057243727513617adcd49bde64a86e67ea039d6e02a47221252b9fac7231587bc5c375a8e402c7720cb151cca09a7a0c8894de4ea32e42e25e44815720012e4d83ab9bf27571226274525176dc94904c91511907b0be42851c0011401c797803bc500572d09a354b17ba1d81501b193e0b08b56d84935d895f8ecfe9b1d1b65072064471260779982ae4e049db806ba280c74424ac3bfa1d01184d01d06a02ba02a4e5854549c98535cbd52dcc5511ce92f17c74e8bfb89c5951414270550459c8489b8a20f71af087194093a713c9cb8134d5cd53d893899a9a1e14e40332313c3bdf3f17012e0194eca1c18ee9f12129211ee7291104e4c970b27aca5c21d8402c2010048057738c50417f44a4ae8fd14f4d8394d8ff4d2bb98f4ea057a6216183c6109c55c0cf608277807037805ada2aaa8ae4e2f574792564115110d51d0c944a21a9a1999f9783a9c29211911918ba542910a8a09897838ca687404a87707a0770530ef842087782786bfab83df5da0ef48c0770084772ccbdd4f7257c271274571b893e8dd15d5ee5ed71dc574077070c7bf4eedaa31ed6442da4525dac9c8db55c7ed4ed3763cb11d40411bf0bdafa2729577f2cbc42a4fc6455e9544de89843c5e824c1e8526ef2d925724409ec46b3c9e54c9782513e3fdf1f1587b3a1e8960bc8b9478f59378e28e583c215dbc02b17887b7147b04a2f00e32e1155cc21336c2e189a9e1d585e15d0ee1915af73db6e4de3f71af247e4fca7eef4900ef1551d97b87ec51626c7b7cc3de096eaf5a1ddaf6645ef5aaa67a274e3d1ea49e4719d77ba5f58ace7a12869a9e14507aa81180548384046112cf48b0321c308265c6d6031010fcd7e7e384ece4bba268988e930a6a52f8616870b1c3adf6ca5853aa77a21f521e2310de3b68aa1f461e5c6ab460a7e5f745537f9d43e6f2746bd893af33ac44bb80127cbfb91dbe179dc358cb72facc2cc23e7abb86750a8be0e6292d1bdc007f196763d76a1f674e56bce3f2e881353fcbeffa35f93b6ce1ef42947e3d8b84ab7bd8af825af8ba48fd3a6ea49c51f920390d138486e551fd9037b435e693ba67900bdf0f1ff42dc381045aa43730b56e4a6f207f1b17c7d5ca1e8419ebc2b6f00d383c5302ea416739504e09da5a8bbe254a458800c979559b36522f');
INSERT INTO public.pieces VALUES (4, '\x28b52ffd64da01cd0a00c6684a0bb0b50d6472a79116c95405470042004600ad01afae80570002d4bc4a08f32aae90c0bc08ce3c8991794795bc8a92bc0a08f2385179056179f540de95912744212fa2154f0650bc8f10af1a18aff5f13803e29525f18a1a01d55752e82bba7d8fb04f1a405fc4d32787f44d2d4055967c0d335f4d0ddf44e19327f8228a7e5286df33fd15d1bf92e0f9b5287e5516783f049e4c15103ca119bc030c2e420e4ea813dc1d09aea6aa573055a85729eb55ccf50e9aa55e44443d8912bd6302bd0a22bdca53007a05157af504bd4b149ed021bc08697832e1f01e80f0aa25e1b5182102e65a9563ae0c04b8a209807b8880938201175103387901dc54458a301cae411eae26cc70d3c870329570119370d2aa700f295c512c5cd9118e33225c2b54705540c17d353819061000f230027f1e8e69c410462225f89a63f60bb08c3c8cec9fd762b6136045ab26ce879d9384567f4a03c435d1e3dc403c');
INSERT INTO public.pieces VALUES (5, '\x28b52ffd643102f50b0076ab4e09b079a4486832c7280c49004b004a00ac280f2e505e838abca220f2ee39798e3079af0b797508f2da936ae6d39181e1d0c7bd473aee0109f74a97bd22c9dec1b7e7a0ed5d2cf6aa0c7bbd690f88558ffcd48380d76bdf7af5868b7c0e867c9752be2a517c7d4c7c40777c24343e08477c6d31beba54cdc0e788c377bff01551e06b18e08357f1234bfca0747ea530bf8a11087e8e93df87555e85a7bc52b93c685b1e031241f47d8ae6ab9099af74cf076527e6830fe76b40fd2beafcbbc9efbf97e35fbdf8af95f20731e3ef036afdf514feaa01fe2eaf52bf43dfaf48ed57861cfa91643f6049be922e5f3102312b7ecad198918e980189312ba16056ecc0ec3086998385d9450266d513667d116740319c91376710259cb5119cd54dce5e4435f5dd767d4524f53522ea839bf59145f44163e82bd9f4555418003f05d9983bf9786dc70857184d76832ea3fa8df0ba9225e184a0b3003604b04e1923b1f3171f362c60d7e668ad0c69575c4b426b5b496beacacf71610cf30c837b09ab');
INSERT INTO public.pieces VALUES (6, '\x28b52ffd64ba02e50d00f6345f09c03bc96c76f9fe65065d005b005a0024d975ad3f3dae95187ed528af6ad500c892aad186aa5de253ad91945a6b795abb84b4460fb416aca906f0522d1a44350a876a77836aa59f3512316b3dcbda5b648d84612d648235807e6a61d7d4d8e8d44e726a9d92a991404cad310fbb3cc8a301c80b8ae901b0f4a2447a94127ab7815e093e52e3f543e3bd34e39115e385fce20184c50b4bc56349f1ce8a781d833cbc865478075278848e233c0080f002c4e01158f00e25780d0b18bc8efcf51a5bfabc061072782d1f5b15df698aaff3898f0424be46407c07f194840f8004be80027c84f2bd837baf717eee7522ee9d727bec94bd30c91e40c79e47fae5bdaff27a68b1bcd2487937a13c4a5d2f5aad0770d60bc2d4a323ea5de62c2a91d7aa210701fe42c2f591d1fade607d7d48417d2571bf5bda8f32ec171de90740e817a4e9a35922d2d722a18fa4405fabe677a9f2a38bfc82167e00077ed17b3e0ad47c37d07ca598f94824e6ebe5f2bd53f29124f94268e40368c817ee231600f330025520e4cfc38e69ef1b246ffe8fe5c334185346006104882809d71ed3de0609ffff9db1b57334392bbbf3b076e69073853bb66a9513c244033d316965');
INSERT INTO public.pieces VALUES (7, '\x28b52ffd246bad0200b2461417a0371de7315b57787f0a10466c92e4cbbf378525aa620d4b53320e05808e82d1a2091990a30461698294438ba28424253a308d7d3fcbb69fb7eba7199f9f8263ffb480efce97edce32d79de67ceeb403000cb6294e');
INSERT INTO public.pieces VALUES (13, '\x28b52ffd246bad0200b2461417a0371de7315b57787f0a10466c92e4cbbf378525aa620d4b53320e05808e82d1a2091990a30461698294438ba28424253a3034f6fd2cdb7edeae9f667c7e0a8efdd302be3b5fb63bcb5c779af3b9d30e00c3f400e3');
INSERT INTO public.pieces VALUES (18, '\x28b52ffd246bad0200b2461417a0371de7315b57787f0a10466c92e4cbbf378525aa620d4b53320e05808e82d1a2091990a30461698294438ba28424253a3834f6fd2cdb7edeae9f667c7e0a8efdd302be3b5fb63bcb5c779af3b9d30e00a2c41eb5');
INSERT INTO public.repeats VALUES (1, '\x01a2b15449b61ee94b99c1894fc8ad4b');
INSERT INTO public.repeats VALUES (1, '\x01a2b1544a1c1ee94b99c1894fc8ad4d');
INSERT INTO public.repeats VALUES (1, '\x01a2b1544a451ee94b99c1894fc8ad4f');
INSERT INTO public.repeats VALUES (1, '\x01a3185c5000377a282cba70ecbeb065');
INSERT INTO public.rollups VALUES (0, 0, 4, 1, 5, 0, 0, 0, 1, 0, 'stored', 0, 0, 0, 0);
INSERT INTO public.rollups VALUES (0, 0, 2, 3, 90, 0, 369000, 0, 0, 24, 'stored', 0, 0, 0, 0);
INSERT INTO public.rollups VALUES (0, 0, 2, 3, 90, 0, 369000, 0, 0, 24, '', 0, 0, 0, 0);
INSERT INTO public.rollups VALUES (0, 0, 2, 1, 0, 0, 0, 1, 1, 1, 'incomplete', 0, 0, 0, 0);
INSERT INTO public.rollups VALUES (1, 1798243200000, 2, 3, 90, 0, 369000, 0, 0, 24, 'stored', 0, 0, 0, 0);
INSERT INTO public.rollups VALUES (1, 1798243200000, 2, 1, 0, 0, 0, 1, 1, 1, 'incomplete', 0, 0, 0, 0);
INSERT INTO public.rollups VALUES (1, 1798243200000, 4, 1, 5, 0, 0, 0, 1, 0, 'stored', 0, 0, 0, 0);
INSERT INTO public.rollups VALUES (1, 1798243200000, 2, 3, 90, 0, 369000, 0, 0, 24, '', 0, 0, 0, 0);
INSERT INTO public.rollups VALUES (2, 1798243200000, 3, 1, 5, 0, 0, 0, 1, 0, 'stored', 0, 0, 0, 0);
INSERT INTO public.rollups VALUES (2, 1798243200000, 1, 1, 0, 0, 0, 1, 1, 1, 'incomplete', 0, 0, 0, 0);
INSERT INTO public.rollups VALUES (2, 1798243200000, 1, 3, 90, 0, 369000, 0, 0, 24, '', 0, 0, 0, 0);
INSERT INTO public.rollups VALUES (2, 1798243200000, 1, 3, 90, 0, 369000, 0, 0, 24, 'stored', 0, 0, 0, 0);
INSERT INTO public.rollups VALUES (3, 1798268400000, 1, 3, 90, 0, 369000, 0, 0, 24, '', 0, 0, 0, 0);
INSERT INTO public.rollups VALUES (3, 1798268400000, 1, 1, 0, 0, 0, 1, 1, 1, 'incomplete', 0, 0, 0, 0);
INSERT INTO public.rollups VALUES (3, 1798268400000, 1, 3, 90, 0, 369000, 0, 0, 24, 'stored', 0, 0, 0, 0);
INSERT INTO public.rollups VALUES (3, 1798268400000, 3, 1, 5, 0, 0, 0, 1, 0, 'stored', 0, 0, 0, 0);
INSERT INTO public.rollups VALUES (0, 0, 8, 1, 0, 0, 0, 1, 1, 40, 'bypassed', 0, 0, 0, 0);
INSERT INTO public.rollups VALUES (0, 0, 6, 1, 10, 0, 500, 0, 0, 40, 'stored', 2, 3, 0, 4);
INSERT INTO public.rollups VALUES (0, 0, 6, 1, 10, 0, 500, 0, 0, 40, '', 0, 0, 0, 0);
INSERT INTO public.rollups VALUES (0, 0, -8, 1, 10, 0, 500, 0, 0, 0, 'bypassed', 0, 0, 0, 0);
INSERT INTO public.rollups VALUES (1, 1799971200000, 6, 1, 10, 0, 500, 0, 0, 40, '', 0, 0, 0, 0);
INSERT INTO public.rollups VALUES (1, 1799971200000, -8, 1, 10, 0, 500, 0, 0, 0, 'bypassed', 0, 0, 0, 0);
INSERT INTO public.rollups VALUES (1, 1799971200000, 6, 1, 10, 0, 500, 0, 0, 40, 'stored', 2, 3, 0, 4);
INSERT INTO public.rollups VALUES (1, 1799971200000, 8, 1, 0, 0, 0, 1, 1, 40, 'bypassed', 0, 0, 0, 0);
INSERT INTO public.rollups VALUES (2, 1799971200000, 5, 1, 10, 0, 500, 0, 0, 40, 'stored', 2, 3, 0, 4);
INSERT INTO public.rollups VALUES (2, 1799971200000, -7, 1, 10, 0, 500, 0, 0, 0, 'bypassed', 0, 0, 0, 0);
INSERT INTO public.rollups VALUES (2, 1799971200000, 7, 1, 0, 0, 0, 1, 1, 40, 'bypassed', 0, 0, 0, 0);
INSERT INTO public.rollups VALUES (2, 1799971200000, 5, 1, 10, 0, 500, 0, 0, 40, '', 0, 0, 0, 0);
INSERT INTO public.rollups VALUES (3, 1800000000000, -7, 1, 10, 0, 500, 0, 0, 0, 'bypassed', 0, 0, 0, 0);
INSERT INTO public.rollups VALUES (3, 1800000000000, 5, 1, 10, 0, 500, 0, 0, 40, '', 0, 0, 0, 0);
INSERT INTO public.rollups VALUES (3, 1800000000000, 5, 1, 10, 0, 500, 0, 0, 40, 'stored', 2, 3, 0, 4);
INSERT INTO public.rollups VALUES (3, 1800000000000, 7, 1, 0, 0, 0, 1, 1, 40, 'bypassed', 0, 0, 0, 0);
INSERT INTO public.runic_format VALUES (2);
INSERT INTO public.settlements VALUES ('\x01a3185c5000377a282cba70ecbeb064', 10);
INSERT INTO public.spending VALUES (0, 1799971200000, 0, 500, 0, 'key:a', 'ci');
INSERT INTO public.spending VALUES (1, 1800000000000, 0, 500, 0, 'key:a', 'ci');
INSERT INTO public.texts OVERRIDING SYSTEM VALUE VALUES (1, 1, 0, '\xaad8d132371dd5362065f8d634da3604', NULL);
INSERT INTO public.texts OVERRIDING SYSTEM VALUE VALUES (2, 1, 0, '\x17ab882ae644e0263f8fcf7a5726b73f', NULL);
INSERT INTO public.texts OVERRIDING SYSTEM VALUE VALUES (3, 1, 0, '\x35aac75c77001f020e789ed343894028', NULL);
INSERT INTO public.texts OVERRIDING SYSTEM VALUE VALUES (4, 1, 0, '\x08224037949366bb9a3fba6634c589f0', NULL);
INSERT INTO public.texts OVERRIDING SYSTEM VALUE VALUES (7, 1, 0, '\x56e0102727a00f9ecc5bf397d69d9e22', NULL);
INSERT INTO public.texts OVERRIDING SYSTEM VALUE VALUES (9, 1, 1, '\x934905612bad07c6dc86237d3208e4b7', '{5,6,7}');
INSERT INTO public.texts OVERRIDING SYSTEM VALUE VALUES (10, 1, 2, '\x0d2fe613b6740f5b7e2e4dc3d846a166', '{8,9}');
INSERT INTO public.texts OVERRIDING SYSTEM VALUE VALUES (13, 1, 0, '\xb67496a12055ff181709edd9706da569', NULL);
INSERT INTO public.texts OVERRIDING SYSTEM VALUE VALUES (14, 1, 1, '\xec717f36a7eb66692c25963fa8e522e4', '{5,6,13}');
INSERT INTO public.texts OVERRIDING SYSTEM VALUE VALUES (15, 1, 2, '\x83220a354fa22bd81bb7d215275bf5e8', '{8,14}');
INSERT INTO public.texts OVERRIDING SYSTEM VALUE VALUES (5, 3, 0, '\xf75a5c018e4d0cb07c7344269eb2fc9d', NULL);
INSERT INTO public.texts OVERRIDING SYSTEM VALUE VALUES (6, 3, 0, '\xb05b9cde050d58db5dd27acae1791d2f', NULL);
INSERT INTO public.texts OVERRIDING SYSTEM VALUE VALUES (18, 1, 0, '\x00cc0d7edf077dfb0fbbfd1da7cf02b0', NULL);
INSERT INTO public.texts OVERRIDING SYSTEM VALUE VALUES (8, 3, 1, '\x6d6e029ce562dc2e0f07670511fe0b03', '{1,2,3,4}');
INSERT INTO public.texts OVERRIDING SYSTEM VALUE VALUES (19, 1, 1, '\x2e55fd5c9d13a6cfe67387036aeb619c', '{5,6,18}');
INSERT INTO public.texts OVERRIDING SYSTEM VALUE VALUES (20, 1, 2, '\xbe43ca6c5a724f1b1d52fcfb57ec369d', '{8,19}');
INSERT INTO public.tokens VALUES ('\xe982d7b919c65fe80471cb8bcb003f63bbc583c20f9bc2971fad6535d9af73db', 'ci', 'core', 1798271418217, 5, 86400, NULL, 1);
SELECT pg_catalog.setval('public.entries_id_seq', 5, true);
SELECT pg_catalog.setval('public.labels_id_seq', 8, true);
SELECT pg_catalog.setval('public.removals_seq_seq', 1, false);
SELECT pg_catalog.setval('public.texts_id_seq', 20, true);
ALTER TABLE ONLY public.claims
    ADD CONSTRAINT claims_pkey PRIMARY KEY (slot);
ALTER TABLE ONLY public.entries
    ADD CONSTRAINT entries_key_form_key UNIQUE (key, form);
ALTER TABLE ONLY public.entries
    ADD CONSTRAINT entries_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.events
    ADD CONSTRAINT events_id_key UNIQUE (id);
ALTER TABLE ONLY public.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY public.folded
    ADD CONSTRAINT folded_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY public.inputs
    ADD CONSTRAINT inputs_pkey PRIMARY KEY (miss, entry);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (path, seq);
ALTER TABLE ONLY public.judgements
    ADD CONSTRAINT judgements_pkey PRIMARY KEY (outcome, seq);
ALTER TABLE ONLY public.labels
    ADD CONSTRAINT labels_digest_key UNIQUE (digest);
ALTER TABLE ONLY public.labels
    ADD CONSTRAINT labels_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.pieces
    ADD CONSTRAINT pieces_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.removals
    ADD CONSTRAINT removals_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY public.repeats
    ADD CONSTRAINT repeats_pkey PRIMARY KEY (miss);
ALTER TABLE ONLY public.rollups
    ADD CONSTRAINT rollups_pkey PRIMARY KEY (grain, bucket, label, outcome);
ALTER TABLE ONLY public.settlements
    ADD CONSTRAINT settlements_pkey PRIMARY KEY (miss);
ALTER TABLE ONLY public.spending
    ADD CONSTRAINT spending_pkey PRIMARY KEY (scope, caller, grain, bucket);
ALTER TABLE ONLY public.texts
    ADD CONSTRAINT texts_digest_key UNIQUE (digest);
ALTER TABLE ONLY public.texts
    ADD CONSTRAINT texts_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_pkey PRIMARY KEY (digest);
CREATE INDEX entries_by_intent ON public.entries USING btree (scope, intent, id);
CREATE INDEX entries_by_signature ON public.entries USING btree (signature);
CREATE INDEX events_by_signature ON public.events USING btree (signature) WHERE (signature IS NOT NULL);
CREATE INDEX events_by_time ON public.events USING btree (ts);
CREATE UNIQUE INDEX tokens_in_force ON public.tokens USING btree (name) WHERE (revoked_ms IS NULL);
CREATE TRIGGER events_append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON public.events FOR EACH STATEMENT EXECUTE FUNCTION public.refuse_change();
ALTER TABLE public.events ENABLE ALWAYS TRIGGER events_append_only;
CREATE TRIGGER folded_whole BEFORE UPDATE OF seq ON public.folded FOR EACH ROW WHEN ((new.vouched <> new.seq)) EXECUTE FUNCTION public.check_fold();
CREATE TRIGGER inputs_added AFTER INSERT ON public.entries FOR EACH ROW WHEN (((new.batch_inputs > 0) AND (new.miss IS NOT NULL))) EXECUTE FUNCTION public.list_input();
CREATE TRIGGER inputs_erased AFTER DELETE ON public.entries FOR EACH ROW WHEN ((old.batch_inputs > 0)) EXECUTE FUNCTION public.list_input();
CREATE TRIGGER labels_append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON public.labels FOR EACH STATEMENT EXECUTE FUNCTION public.refuse_change();
ALTER TABLE public.labels ENABLE ALWAYS TRIGGER labels_append_only;
CREATE TRIGGER parts_left AFTER DELETE ON public.texts FOR EACH ROW EXECUTE FUNCTION public.count_parts();
CREATE TRIGGER parts_used AFTER INSERT ON public.texts FOR EACH ROW WHEN ((new.level > 0)) EXECUTE FUNCTION public.count_parts();
CREATE TRIGGER texts_left AFTER DELETE ON public.entries FOR EACH ROW WHEN ((old.text IS NOT NULL)) EXECUTE FUNCTION public.count_use();
CREATE TRIGGER texts_used AFTER INSERT OR UPDATE OF text ON public.entries FOR EACH ROW WHEN ((new.text IS NOT NULL)) EXECUTE FUNCTION public.count_use();
