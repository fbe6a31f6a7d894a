-- A sign-in store as release 0.3.0 wrote it. The clients' ids and tokens are in 0.3.0.json.
CREATE TABLE public.toa_activity (
    id text NOT NULL,
    at double precision NOT NULL,
    resource text NOT NULL,
    subject text NOT NULL,
    grant_id text NOT NULL,
    client_name text NOT NULL,
    tool text NOT NULL,
    title text NOT NULL,
    fields text NOT NULL,
    outcome text NOT NULL,
    method text,
    path text,
    expires_at double precision NOT NULL
);
CREATE TABLE public.toa_app_failures (
    grant_id text NOT NULL,
    since double precision NOT NULL,
    expires_at double precision NOT NULL
);
CREATE TABLE public.toa_approval_details (
    id text NOT NULL,
    grant_id text NOT NULL,
    request_digest text NOT NULL,
    denial_digest text NOT NULL,
    preview text NOT NULL,
    expires_at double precision NOT NULL
);
CREATE TABLE public.toa_approvals (
    id text NOT NULL,
    grant_id text NOT NULL,
    digest text NOT NULL,
    question text NOT NULL,
    state text NOT NULL,
    expires_at double precision NOT NULL
);
CREATE TABLE public.toa_attempts (
    id text NOT NULL,
    name text NOT NULL,
    address text NOT NULL,
    is_wrong boolean NOT NULL,
    expires_at double precision NOT NULL
);
CREATE TABLE public.toa_client_resources (
    client_id text NOT NULL,
    resource text NOT NULL,
    expires_at double precision
);
CREATE TABLE public.toa_clients (
    number bigint NOT NULL,
    id text NOT NULL,
    name text NOT NULL,
    redirect_uris text NOT NULL,
    expires_at double precision
);
CREATE SEQUENCE public.toa_clients_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.toa_clients_number_seq OWNED BY public.toa_clients.number;
CREATE TABLE public.toa_file_links (
    id text NOT NULL,
    grant_id text NOT NULL,
    state text NOT NULL,
    call text NOT NULL,
    result text NOT NULL,
    expires_at double precision NOT NULL
);
CREATE TABLE public.toa_grants (
    id text NOT NULL,
    subject text NOT NULL,
    resource text NOT NULL,
    client_id text NOT NULL,
    client_name text NOT NULL,
    redirect_uri text NOT NULL,
    code_challenge text NOT NULL,
    scope text NOT NULL,
    is_verified boolean NOT NULL,
    auth_time bigint NOT NULL,
    created_at double precision NOT NULL,
    ends_at double precision NOT NULL,
    generation integer NOT NULL,
    rotated_at double precision NOT NULL,
    salt text NOT NULL,
    expires_at double precision NOT NULL
);
CREATE TABLE public.toa_last_uses (
    grant_id text NOT NULL,
    at double precision NOT NULL,
    expires_at double precision NOT NULL
);
CREATE TABLE public.toa_nonces (
    hash text NOT NULL,
    expires_at double precision NOT NULL
);
CREATE TABLE public.toa_revocations (
    number bigint NOT NULL,
    resource text NOT NULL,
    subject text NOT NULL,
    expires_at double precision NOT NULL
);
CREATE TABLE public.toa_store (
    format integer NOT NULL,
    revocations bigint NOT NULL
);
CREATE TABLE public.toa_tokens (
    hash text NOT NULL,
    grant_id text NOT NULL,
    kind text NOT NULL,
    scope text NOT NULL,
    generation integer NOT NULL,
    issued_at bigint NOT NULL,
    expires_at double precision NOT NULL
);
ALTER TABLE ONLY public.toa_clients ALTER COLUMN number SET DEFAULT nextval('public.toa_clients_number_seq'::regclass);
INSERT INTO public.toa_activity VALUES ('851fefbcf617ada20000000000000000', 1790000000, 'https://api.example.com/mcp', 'ann', '597f6aae4889186972b932af2d81ea32', 'Helper', 'refund', 'Refund', '["order"]', 'confirmed', 'POST', '/refunds', 1792592000);
INSERT INTO public.toa_activity VALUES ('851fefbcf617ada20000000000000001', 1790000000, 'https://api.example.com/mcp', 'ann', '597f6aae4889186972b932af2d81ea32', 'Helper', 'add_photo', 'Add Photo', '["album", "photo"]', 'ok', 'POST', '/photos', 1792592000);
INSERT INTO public.toa_approval_details VALUES ('988d6cce7baac6431e1c1ffeb4277fa5', '597f6aae4889186972b932af2d81ea32', '5300dabcdb4216ca4470cfdc4eed6848ae6963d7316e5169270556325c8959cb', '855332b818401fb509b82bc792855064ffde4ac004a7c8ae2d0bf260cfd21446', 'gAAAAABqsTuA5FBsRlO1s-kjTDau3GVCxwI0eb4667GXsUujPfyarLhWEnwC97DTbsRgko_vvbb-TIAJovNH9mWzhVceeYNayW_dH8Lq8F8Ssw4IecmTmzA', 1790001200);
INSERT INTO public.toa_approval_details VALUES ('a93946990cb2f79da3a6fec061be562e', '597f6aae4889186972b932af2d81ea32', 'ca86f202cbe732f0d8be9cd9dc471d77ce28fd29d48571d6a483600065931eb2', '90edee038585ea3c2a4e5376d61c87378de22bb51366d03d09227bc108d1efa6', 'gAAAAABqsTuAOY7L1nCD9BOtQdhMaTpVMpyFbTD0QULDkI5Am_3CvsVvnm95AV3bfhVirNcAbb8rub7ZZMBEgTvKaFHFykN25cKdxwKCmW8wVDl3SOrxHuI', 1790001200);
INSERT INTO public.toa_approval_details VALUES ('5f1ab20fd7a048f2189189404531fc36', '597f6aae4889186972b932af2d81ea32', 'ec0756593b99e0fc3dd6f6b9188ef2fea06d762137f86e124f9f0047f8dbcb37', 'fd6f672275826bf12b753914feb6cf35a9762e7910321bec150e3da7d6f2e0d1', 'gAAAAABqsTuAR-NbLRDFbknK7YFLchD02EllTytKcC9eY3NmUw1-0eymNyI0NuS5R_Ji2v8GPv_hr8bXmYTje-C-jdx8jx9qsXHdazbk91gMiXBjAtrnpJ4', 1790001200);
INSERT INTO public.toa_approval_details VALUES ('e4aa1878c37021018f9a79231b9d4241', '597f6aae4889186972b932af2d81ea32', '61558b7175b4f94c8e7ad7f80c5a901a28795edc061be68adb60c4d890533b0b', '351eecce99c8002e7654850ede1de4da3d87e57d3d3162e4fb51182ea3b7e366', 'gAAAAABqsTuAVwv-LJRa5OnOeqfQhdoI0Cfoai2cK-uOekFfGOUYlVFNGnVeqT2o6QYUPucs_CTzzcjYw1wn56JEs8QIP_0Dy7TLRukonFhtAYgXULWh0w4', 1790001200);
INSERT INTO public.toa_approvals VALUES ('988d6cce7baac6431e1c1ffeb4277fa5', '597f6aae4889186972b932af2d81ea32', 'a612954579d79cb906059bd429326d0a339dd77f4216846e12aad187bedb43a8', 'gAAAAABqsTuAByq6o0gbCPHcXcq9iLyWkO6ZYLGOaBsxmCJNSKFMUUPuLU8DVT5J1og1MD-aQwIwZycjyoQv7ZGIujRkLK3AYRAVOusOdZYSCuC_00RDIUWIQfXhRoy24TcmZjTtzQjY', 'pending', 1790000600);
INSERT INTO public.toa_approvals VALUES ('a93946990cb2f79da3a6fec061be562e', '597f6aae4889186972b932af2d81ea32', 'fa1d2f802c3674f8fbbeba53fce0aeac15a5c73b9362c183b1d8e6eb485af20f', 'gAAAAABqsTuAxsCiyCBU0LDuR5N8gOiG-q9E5VeKsImQASjx4ZltQv1POS34tat-hSi4S3robqV6-eDo8hr4SQ-h2hYpn3omQeZpqtjZwDG2_JYcUH4T23Bcblj_7jPtKRI-nuXzgWkm', 'allowed', 1790000600);
INSERT INTO public.toa_approvals VALUES ('5f1ab20fd7a048f2189189404531fc36', '597f6aae4889186972b932af2d81ea32', '34144eb4c40612d45edc15526b2910ca56a18982579ded6f6a28fa542ae0572b', 'gAAAAABqsTuAZ0lq70JDEmSLv6ToKVpr35KKX8rjPkLNdc3ngPm-ehuzZkdNDVf6MijLj6Tm98-agtsgaRqcHV7FaCOjBvekEqy64vl6qgOH9GVGgq8vSgJOiBK6tu8gVXxJ2gCdlczn', 'denied', 1790000600);
INSERT INTO public.toa_approvals VALUES ('e4aa1878c37021018f9a79231b9d4241', '597f6aae4889186972b932af2d81ea32', 'a350925ea32d0f9218844917c4d6d970ccfa25b750989ad11e0eee91c2e42ee2', 'gAAAAABqsTuAdkvmmLJVya1MLHOhsvYiqyAb_lP527URT7TYyWHJuHn_CpMgZF3ji97OPddyjPlJGQjjx-OXlYG4AV64SvpK0pczhbxePNAJpS1l6PlbtHAwKuvS53x8x1U9ucXpttZT', 'used', 1790000600);
INSERT INTO public.toa_attempts VALUES ('5e3dbf944bdb18c75da81eb85d70da59', 'e81e', '34f158df6678e636b4a286af28e72e36', true, 1790000900);
INSERT INTO public.toa_client_resources VALUES ('651fe59507a8a107fe6c4043f807157c', 'https://api.example.com/mcp', NULL);
INSERT INTO public.toa_client_resources VALUES ('a4103fb99b0fcc1edc83220dcfc6f142', 'https://api.example.com/mcp', NULL);
INSERT INTO public.toa_client_resources VALUES ('039485bb0cf8f63e8a655d85082c59af', 'https://api.example.com/mcp', 1790604800);
INSERT INTO public.toa_clients VALUES (1, '651fe59507a8a107fe6c4043f807157c', 'Helper', 'https://agent.example/callback', NULL);
INSERT INTO public.toa_clients VALUES (3, 'a4103fb99b0fcc1edc83220dcfc6f142', 'Helper', 'https://agent.example/callback', NULL);
INSERT INTO public.toa_clients VALUES (5, '039485bb0cf8f63e8a655d85082c59af', 'Helper', 'https://agent.example/callback', 1790604800);
INSERT INTO public.toa_file_links VALUES ('06c54be0b731b355116affe6430fb6d1', '597f6aae4889186972b932af2d81ea32', 'pending', 'gAAAAABqsTuABdhk_WuN0bnxMrarixQhVt0z6CKIJDejC3Qg3TaO6U0qss7yKnskucuXAK15YJX51LwpzNSjnCxSBL95n1gudh7qPXkYUZVdnpbNw62aE63yamqyiqgPSpkdl7-JRsdhaoDNJWyKjT0GC_vkzC-Eg8YeDPjJAM2MuEAbzLRbK2GRksbEsthvoyri35n2cpWN-6fLXiuOgOtt1G7yIiHPDKP2QQAN2w6T9Oq2GuduD5QhkSArqQZgVTCU7lvemxLgDaIpkw3HqU0VBAi6dEf2cVSPKih4yuBYmu0WxOjqcBEARO5Go5Yle6ccKxptzOgnyMpy85OyrBpi4sbrDhsu9glHLHpC2nlXSueuGwbW3SCXJgZ-QrXrgmGTkfjVH7gyhwnojYx7hu4uHL7covMvME9sZt9bYNeZRqG5why4a_gPeAOtIQsbns4gH4zd7j-SUQ-rNY6PSCUTG_tHokqXQcy0i-msU2gwgzJaG0l9QvhKhV-ZdScy772sNO126dXQJDKs6NEcXISsGWCuG3IpYAQB94A-ZG2mNthTmH0iAmKicjm1ahD7riFroVL0AyeQv6cirNbY-vr_mMhWUcSi0ZYNMTBou105qW5TeYa6PypDWybdvUi9vqXu-7WSBM5w0xI5C1DNJXA0m-q7PHxSQdU829NNgzY9yDoMW_3q0HImQ2OR60Nwf088Xlo8UxoKOLQePaP7ds7mui2Kl-dj5Alp6KYDj9BFOGl2ewuWMsynIa5Rv_EeFxVYwbAubhtzb2kxglx67Mtn92Qm4SVpXciqMTDc5YnXA_499rgUm4o', '', 1790000600);
INSERT INTO public.toa_file_links VALUES ('46330f288544e2532e11d873771dc874', '597f6aae4889186972b932af2d81ea32', 'done', 'gAAAAABqsTuAgA__Mzyk2BklZqgphe0sKN7IQv2tp4j8p5H7Yz6oVItYr6Cg3M85xZOQ09gVtttjKB4TYEXzTsaZgbmpe6HhgvyeJmHxcFz3WGwvZupI8AmZ7nf89imD73Pz3QmGh6us1Gcxq9QeB_SG0OMcOIZdJqgxNW4ja5B2ExCu6Ti-21GDnwm2dgC0NyAKsCu3zfMtsAN0tU8C2TJKeYGeVNprkSeK1C2DobpEdWK8jJK77gccA0zqJwiLSBGQUAwrqX64NApf055WA4OkOO65pcq92pkGFQfyQwFZcOx_MZRNXfKXtAgB2pLB2egFqrhjtdclqZjcQohr-K-e55K4pLJn8bbKfEfk9KsCrwgF1o9NGhC0I8BfAhlwV_0rHVM3l589feQiqXOKGAdgUyIlyhtz3onEyodwPmkebfXgMQ9EfRgTB_Yke-7E_s5ukq-WoXs9Yv0eeLJSkmwZSYlQleAPfZmmYTSwqX-VxxPvNGZpzX0Qa4H3Xh7DQmCoh8D_CKcdvz6j5i5Wpg7rhJJ11AEMHzCEjLq-33HcijqhnEM7YXIahfHfis1SFcJsNvGm_toxYp5FJEZvPiinz9JLF4vbXZuQ9qubBVTk4FjHodyDS0-BlHfjIVDcx9B7M3vT8mWiP9-Z26bbyfj2kc-k0K3Ak4p9AN0LI_009tEA_SbWTUg8V1HQtnVN7qN6q9Rv5nGdEoO7RCxMh3m4hLdKfNBE3RWiBjzjMj08WxqYeHZqGPubMVbJ5ysZb6l-tcSPErMk1pp7UGdQe1gaxFsGF4k7ElITW8rbjPqRw3wwN6gQEC0', 'gAAAAABqsTuAFVlmv0LcGaQ9HvcBK7Q_E61nP97kAkg9WZPq7H7edXIsZSZVu6mVw-_UcxCKExLAcYIbCuk5mogpZJDVkWPyL0tjqY-ZaoBpsCP4gmkGazZj3fwcL6BQ2mLW6bn4B2Vr4qNZFq0cjAr_VeHJcOoCejCuWkfRG3KRD8v4apVwuiWqPYUSbYbKReI7iiEyxjhk6UNGF9xWO55jzS1P2jKW9A', 1790000600);
INSERT INTO public.toa_grants VALUES ('597f6aae4889186972b932af2d81ea32', 'ann', 'https://api.example.com/mcp', '651fe59507a8a107fe6c4043f807157c', 'Helper', 'https://agent.example/callback', 'YKUFf26ur2WHs_vXqdDx310Dc9jBOFsHfgTqJtRwP3s', 'read write', false, 1790000000, 1790000000, 1792592000, 2, 1790000000, '74496b6a50e5d4941015947e59eebc8eab6e42158578b3355663cd11adc5a046', 1792592000);
INSERT INTO public.toa_last_uses VALUES ('597f6aae4889186972b932af2d81ea32', 1790000000, 1792592000);
INSERT INTO public.toa_nonces VALUES ('d2d07b66b49a36845e4fbb4d1ed59daa24b9a15d1ca64f048cc54fabcd6301c2', 1790001200);
INSERT INTO public.toa_nonces VALUES ('2d4501f9b0b43ef6e4301f73e7c38ce59f8881f104f6de89979834425db6d392', 1790001200);
INSERT INTO public.toa_revocations VALUES (1, 'https://api.example.com/mcp', 'bob', 1790003600);
INSERT INTO public.toa_store VALUES (1, 1);
INSERT INTO public.toa_tokens VALUES ('8a162f28def58821f86177d2ea41f30bf7cc1ec54d3213f96660cfa15fbf8acc', '597f6aae4889186972b932af2d81ea32', 'code', '', 0, 1790000000, 1792592000);
INSERT INTO public.toa_tokens VALUES ('654224a172696b676b17bd3f88cc3d04f8106ce61978283c0802d380075b9758', '597f6aae4889186972b932af2d81ea32', 'access', 'read write', 1, 1790000000, 1790003600);
INSERT INTO public.toa_tokens VALUES ('85d7faa0b38bcba0553cfa1ecf098f83a196c4778a869460387c0a3a466a19cf', '597f6aae4889186972b932af2d81ea32', 'refresh', '', 1, 1790000000, 1792592000);
INSERT INTO public.toa_tokens VALUES ('9b0c75ac4ccf7cece56ed1545f5575a7bce2787b11e4f446f4b31f3563152884', '597f6aae4889186972b932af2d81ea32', 'access', 'read write', 2, 1790000000, 1790003600);
INSERT INTO public.toa_tokens VALUES ('b8415669c73da095c5c2dfe98d2e87d9e1268ee30c99781f4efea63eedd50880', '597f6aae4889186972b932af2d81ea32', 'refresh', '', 2, 1790000000, 1792592000);
SELECT pg_catalog.setval('public.toa_clients_number_seq', 5, true);
ALTER TABLE ONLY public.toa_activity
    ADD CONSTRAINT toa_activity_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.toa_app_failures
    ADD CONSTRAINT toa_app_failures_pkey PRIMARY KEY (grant_id);
ALTER TABLE ONLY public.toa_approval_details
    ADD CONSTRAINT toa_approval_details_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.toa_approvals
    ADD CONSTRAINT toa_approvals_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.toa_attempts
    ADD CONSTRAINT toa_attempts_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.toa_client_resources
    ADD CONSTRAINT toa_client_resources_pkey PRIMARY KEY (client_id, resource);
ALTER TABLE ONLY public.toa_clients
    ADD CONSTRAINT toa_clients_id_key UNIQUE (id);
ALTER TABLE ONLY public.toa_clients
    ADD CONSTRAINT toa_clients_pkey PRIMARY KEY (number);
ALTER TABLE ONLY public.toa_file_links
    ADD CONSTRAINT toa_file_links_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.toa_grants
    ADD CONSTRAINT toa_grants_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.toa_last_uses
    ADD CONSTRAINT toa_last_uses_pkey PRIMARY KEY (grant_id);
ALTER TABLE ONLY public.toa_nonces
    ADD CONSTRAINT toa_nonces_pkey PRIMARY KEY (hash);
ALTER TABLE ONLY public.toa_revocations
    ADD CONSTRAINT toa_revocations_pkey PRIMARY KEY (number);
ALTER TABLE ONLY public.toa_store
    ADD CONSTRAINT toa_store_pkey PRIMARY KEY (format);
ALTER TABLE ONLY public.toa_tokens
    ADD CONSTRAINT toa_tokens_pkey PRIMARY KEY (hash);
CREATE INDEX ix_toa_activity_expires_at ON public.toa_activity USING btree (expires_at);
CREATE INDEX ix_toa_activity_person ON public.toa_activity USING btree (resource, subject, at, id);
CREATE INDEX ix_toa_activity_resource ON public.toa_activity USING btree (resource, at, id);
CREATE INDEX ix_toa_app_failures_expires_at ON public.toa_app_failures USING btree (expires_at);
CREATE INDEX ix_toa_approval_details_expires_at ON public.toa_approval_details USING btree (expires_at);
CREATE INDEX ix_toa_approval_details_grant_id ON public.toa_approval_details USING btree (grant_id);
CREATE INDEX ix_toa_approvals_expires_at ON public.toa_approvals USING btree (expires_at);
CREATE INDEX ix_toa_approvals_grant_id ON public.toa_approvals USING btree (grant_id);
CREATE INDEX ix_toa_attempts_address ON public.toa_attempts USING btree (address);
CREATE INDEX ix_toa_attempts_expires_at ON public.toa_attempts USING btree (expires_at);
CREATE INDEX ix_toa_attempts_name ON public.toa_attempts USING btree (name);
CREATE INDEX ix_toa_client_resources_expires_at ON public.toa_client_resources USING btree (expires_at);
CREATE INDEX ix_toa_clients_expires_at ON public.toa_clients USING btree (expires_at);
CREATE INDEX ix_toa_file_links_expires_at ON public.toa_file_links USING btree (expires_at);
CREATE INDEX ix_toa_file_links_grant_id ON public.toa_file_links USING btree (grant_id);
CREATE INDEX ix_toa_grants_expires_at ON public.toa_grants USING btree (expires_at);
CREATE INDEX ix_toa_grants_subject ON public.toa_grants USING btree (subject);
CREATE INDEX ix_toa_last_uses_expires_at ON public.toa_last_uses USING btree (expires_at);
CREATE INDEX ix_toa_nonces_expires_at ON public.toa_nonces USING btree (expires_at);
CREATE INDEX ix_toa_revocations_expires_at ON public.toa_revocations USING btree (expires_at);
CREATE INDEX ix_toa_tokens_expires_at ON public.toa_tokens USING btree (expires_at);
CREATE INDEX ix_toa_tokens_grant_id ON public.toa_tokens USING btree (grant_id);
