-- A sign-in store as release 0.2.0 wrote it. The clients' ids and tokens are in 0.2.0.json.
CREATE TABLE public.toa_approvals (
    id text NOT NULL,
    grant_id text NOT NULL,
    digest text NOT NULL,
    question text NOT NULL,
    state text NOT NULL,
    expires_at double precision NOT NULL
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
INSERT INTO public.toa_approvals VALUES ('4df0a9422c22a0a9a236cd039b9d4803', 'e7c8afb4789ecc605b7e7b1043f45f4e', 'a612954579d79cb906059bd429326d0a339dd77f4216846e12aad187bedb43a8', 'gAAAAABqsTuAysJ2IPOWtLUY3qoAcqfTDzgX_FGsizKzxtlGLcy_6XAhAVAMHvUEISKwz7mzqoG_6GV90BmsoKREop6oM96NSVVFL5y_Axl_ysMPJxRIK2wq2IFKn4xKd8JMumLlhbX0', 'pending', 1790000600);
INSERT INTO public.toa_approvals VALUES ('995b01a66d87f6853cd30d25e64a028a', 'e7c8afb4789ecc605b7e7b1043f45f4e', 'fa1d2f802c3674f8fbbeba53fce0aeac15a5c73b9362c183b1d8e6eb485af20f', 'gAAAAABqsTuA6k_xXFAHOWskKkLSip1Hk3RZm2CCi1JnBb9xDsYQNNSBbR_yTDWiai8tcG83j0DG7h3Idn35-s4A0_dxOVvIauOuBknBdS3iz6wZGT1B5trSdbQPvsgLfDXVnrebqb4G', 'allowed', 1790000600);
INSERT INTO public.toa_approvals VALUES ('4befa09491c68a03aebd3ec3ec532d2f', 'e7c8afb4789ecc605b7e7b1043f45f4e', '34144eb4c40612d45edc15526b2910ca56a18982579ded6f6a28fa542ae0572b', 'gAAAAABqsTuA8icVJIp5JxsjB4dJBtA7D2QnqxMsUEKyTEXrWTNjgR-WGXkWkI4z2iYFmdiX1f3m4_dADA2rFadYCyBjQJzgT9ZX3TljQf2RcfP55hwAWwjO3L32YwIL1xDYIi9qrt58', 'denied', 1790000600);
INSERT INTO public.toa_approvals VALUES ('3adddceb73a7a0243218b405ef7d5fd1', 'e7c8afb4789ecc605b7e7b1043f45f4e', 'a350925ea32d0f9218844917c4d6d970ccfa25b750989ad11e0eee91c2e42ee2', 'gAAAAABqsTuAUt9HoCKiLMnWGYQma6l9cFE_E5rana-yoPEMy8bGkkw0d4MQyxxEGpRAhNjPgU4tuAJMByUN8iHOLhO1Duzqmlm3APv4bLVscdKf_B3b1Z0Cb65Jb3o0v8jhJHsvm-AV', 'used', 1790000600);
INSERT INTO public.toa_clients VALUES (1, '026757c8332c13519023ec8702b0c500', 'Helper', 'https://agent.example/callback', NULL);
INSERT INTO public.toa_clients VALUES (3, '8ef566fa266a6ba29819c87628c449d1', 'Helper', 'https://agent.example/callback', NULL);
INSERT INTO public.toa_clients VALUES (5, 'c3bbe0c1f3fe6752b7258f28149597e5', 'Helper', 'https://agent.example/callback', 1790604800);
INSERT INTO public.toa_grants VALUES ('e7c8afb4789ecc605b7e7b1043f45f4e', 'ann', 'https://api.example.com/mcp', '026757c8332c13519023ec8702b0c500', 'Helper', 'https://agent.example/callback', 'xrOR8cQ7r1g87j4luF9H7VKOelBsEqSDiIhuOV19Uek', 'read write', false, 1790000000, 1790000000, 1792592000, 2, 1790000000, '51e0a7feb2be01acd781542ebeae94846063d7c159f9731dbf782c619f5233da', 1792592000);
INSERT INTO public.toa_revocations VALUES (1, 'https://api.example.com/mcp', 'bob', 1790003600);
INSERT INTO public.toa_store VALUES (1, 1);
INSERT INTO public.toa_tokens VALUES ('0a24c3ebe6d744138f456d6335af0b7f096a790a8ea372dfcf5fec45b06ca50e', 'e7c8afb4789ecc605b7e7b1043f45f4e', 'code', '', 0, 1790000000, 1792592000);
INSERT INTO public.toa_tokens VALUES ('7f43e2169b46811e3943794b4853ce9061f4eb25521248b30ef664ccd6b9228e', 'e7c8afb4789ecc605b7e7b1043f45f4e', 'access', 'read write', 1, 1790000000, 1790003600);
INSERT INTO public.toa_tokens VALUES ('c274ae709c77e21e5fa589c81a4704954fd82a830e47919a49d5d85ecbda8bea', 'e7c8afb4789ecc605b7e7b1043f45f4e', 'refresh', '', 1, 1790000000, 1792592000);
INSERT INTO public.toa_tokens VALUES ('feded440453e215e336d6eb6588e2f0e9d0461b09e156738bd19f1fa13c73f5b', 'e7c8afb4789ecc605b7e7b1043f45f4e', 'access', 'read write', 2, 1790000000, 1790003600);
INSERT INTO public.toa_tokens VALUES ('0175d76618ecabf913f0d7f8188365cf49c5555ab251b36b7434d3c402f1df53', 'e7c8afb4789ecc605b7e7b1043f45f4e', 'refresh', '', 2, 1790000000, 1792592000);
SELECT pg_catalog.setval('public.toa_clients_number_seq', 5, true);
ALTER TABLE ONLY public.toa_approvals
    ADD CONSTRAINT toa_approvals_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.toa_clients
    ADD CONSTRAINT toa_clients_id_key UNIQUE (id);
ALTER TABLE ONLY public.toa_clients
    ADD CONSTRAINT toa_clients_pkey PRIMARY KEY (number);
ALTER TABLE ONLY public.toa_grants
    ADD CONSTRAINT toa_grants_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.toa_nonces
    ADD CONSTRAINT toa_nonces_pkey PRIMARY KEY (hash);
ALTER TABLE ONLY public.toa_revocations
    ADD CONSTRAINT toa_revocations_pkey PRIMARY KEY (number);
ALTER TABLE ONLY public.toa_store
    ADD CONSTRAINT toa_store_pkey PRIMARY KEY (format);
ALTER TABLE ONLY public.toa_tokens
    ADD CONSTRAINT toa_tokens_pkey PRIMARY KEY (hash);
CREATE INDEX ix_toa_approvals_expires_at ON public.toa_approvals USING btree (expires_at);
CREATE INDEX ix_toa_approvals_grant_id ON public.toa_approvals USING btree (grant_id);
CREATE INDEX ix_toa_clients_expires_at ON public.toa_clients USING btree (expires_at);
CREATE INDEX ix_toa_grants_expires_at ON public.toa_grants USING btree (expires_at);
CREATE INDEX ix_toa_grants_subject ON public.toa_grants USING btree (subject);
CREATE INDEX ix_toa_nonces_expires_at ON public.toa_nonces USING btree (expires_at);
CREATE INDEX ix_toa_revocations_expires_at ON public.toa_revocations USING btree (expires_at);
CREATE INDEX ix_toa_tokens_expires_at ON public.toa_tokens USING btree (expires_at);
CREATE INDEX ix_toa_tokens_grant_id ON public.toa_tokens USING btree (grant_id);
